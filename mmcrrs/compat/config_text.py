"""Strings that stay text in a config file.

MMEngine expands `{{ fileDirname }}`, `{{ $NAME:default }}` and `{{ _base_.key }}` in a file's text
before Python reads it, inside strings too, and its dump of a config does not escape them.
"""

from mmengine import Config


def escape_templates(code: str) -> str:
    """Python code with the same meaning and no `{{`, given that only its strings hold any."""
    return code.replace('{{', r'{\x7b')


class TextSafeConfig(Config):
    """A config whose dump reads back as the same values."""

    @classmethod
    def of(cls, cfg: Config) -> 'TextSafeConfig':
        safe = cls.__new__(cls)
        safe.__setstate__(cfg.__getstate__())
        return safe

    @property
    def pretty_text(self) -> str:
        """The runner asks for this at every save, and formatting it takes most of a second."""
        content = repr(self.to_dict())
        if self.__dict__.get('_formatted', (None,))[0] != content:
            self.__dict__['_formatted'] = content, escape_templates(super().pretty_text)
        return self.__dict__['_formatted'][1]
