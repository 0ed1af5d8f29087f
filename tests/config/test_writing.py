import math

from hypothesis import example, given
from hypothesis import strategies as st
from mmengine import Config

from mmcrrs.config.writing import write_config

TEXT = st.text(st.sampled_from('{}$ \'"\\\n\r#é_base.fileDirname'), max_size=20)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(TEXT, inner),
    max_leaves=12,
)


@given(VALUES)
@example(['{{ fileDirname }}', '{{$HOME:x}}', '{{_base_.model}}', {'class': math.inf}, (1,)])
@example(list(range(300)))
def test_a_written_config_loads_back_the_same(tmp_path, value):
    write_config(tmp_path / 'c.py', {'value': value}, 'two\nlines')
    assert Config.fromfile(str(tmp_path / 'c.py')).to_dict() == {'value': value}
