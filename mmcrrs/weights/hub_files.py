"""A model's files, from Hugging Face or from a folder."""

from pathlib import Path

from ..errors import InputError

CONFIG, WEIGHTS = 'config.json', 'model.safetensors'
# The models that mmcrrs names by default, at the commits that it was tested with. An owner may
# change a `main` branch at any time.
REVISIONS = {
    'facebook/dinov2-small': 'ed25f3a31f01632728cabb09d1542f84ab7b0056',
    'facebook/sam2.1-hiera-tiny': 'de431c4043854a71d8101e17995dfe596bf101a5',
    'timm/resnet18.a1_in1k': '491b427b45c94c7fb0e78b5474cc919aff584bbf',
}


def hub_file(name: str, file: str, advice: str) -> Path:
    """In a folder of that name, or else in Hugging Face's cache, which fetches it once.

    `advice` tells a user without a network what to do, and goes on from 'into a folder'.
    """
    if Path(name, file).is_file():
        return Path(name, file)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # They load slowly.

    revision = REVISIONS.get(name, 'main')
    try:
        cached = try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # Each version of the client raises its own HTTP library's.
        raise InputError(
            f'the model {name} cannot be loaded. Without a network, copy its {CONFIG} and '
            f'{WEIGHTS} from https://huggingface.co/{name}/tree/{revision} into a folder{advice}. '
            f'The cause: {(str(error) or repr(error)).splitlines()[0]}'
        ) from error
