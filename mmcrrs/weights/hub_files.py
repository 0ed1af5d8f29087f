"""A model's files, from Hugging Face or from a folder."""

from pathlib import Path

from ..errors import InputError

WEIGHTS = 'model.safetensors'


def unavailable(name: str, advice: str, cause: Exception) -> InputError:
    """What to do about a missing model. `advice` goes on from the words 'into a folder'."""
    return InputError(
        f'the model {name} cannot be loaded. Without a network, copy its config.json and {WEIGHTS} '
        f'from huggingface.co into a folder{advice}. The cause: {str(cause).splitlines()[0]}'
    )


def hub_file(name: str, file: str, advice: str) -> Path:
    """In a folder of that name, or else in Hugging Face's cache, which fetches it once."""
    if Path(name, file).is_file():
        return Path(name, file)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # They load slowly.

    try:
        cached = try_to_load_from_cache(name, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))
    except Exception as error:  # Each version of the client raises its own HTTP library's.
        raise unavailable(name, advice, error) from error
