import pytest
import support


@pytest.fixture
def predict(scenes, tmp_path):
    from lively import lively_model  # It needs torch, and some tests here do not.

    def predict(source, *options, out=tmp_path / 'out'):
        argv = [lively_model(scenes)[1], source, '--out-dir', out, '--device', 'cpu', *options]
        return support.tool('predict').main(list(map(str, argv)))

    return predict
