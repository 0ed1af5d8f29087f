"""What names a camera or a stream, and how to show it without its secrets."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from itertools import takewhile
from urllib.parse import quote

from ...errors import InputError

SCHEMES = ('rtsp', 'rtsps', 'http', 'https')
_URL = re.compile(r'\s*([a-z][a-z0-9+.-]+)://(.*?)\s*', re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r'(?P<name>[\w.-]+|\[[\w:.%]+\])(:\d{1,5})?(?=[/?#]|$)')
_MACHINE = re.compile(r'localhost|\d+(\.\d+){3}|\[.*')
# Some cameras take the password in the path, and for others a long random path is the secret.
_PLAIN_PART = re.compile(r'(?!.*(pass|pw|token|key|auth|secret))[\w-]{,15}(\.\w{,5})?', re.I)


def is_live(source: object) -> bool:
    """Whether a source is a camera's index or a URL, and not a file.

    A URL of any scheme counts, so that `LiveReader` can refuse it without showing its password.
    """
    if isinstance(source, str):
        index = source.isascii() and source.isdigit() and not os.path.lexists(source)
        return index or bool(_URL.fullmatch(source))
    return isinstance(source, int) and not isinstance(source, bool)


def refuse_address(source: object, expected: str) -> None:
    """Refuse what is no file and may be a mistyped URL, without showing it."""
    if not os.path.lexists(text := str(source)) and re.search(r':.*[@?]|^\W*rtsps?:', text, re.I):
        raise InputError(
            f'expected {expected}. What was given is not shown, as it may hold a password'
        )


def _find_host(rest: str) -> re.Match[str]:
    """The host in what follows `://`. A password before it may hold any of `@:/?#` as they are."""
    starts = [0]
    if ':' in re.split('[/?#]', rest)[0]:
        starts += [at.end() for at in re.finditer('@', rest)]
    else:  # There is no password, so a later @ is part of the path.
        starts += [at.end() for at in re.finditer('^[^/?#]*@', rest)]
    hosts = [host for start in starts if (host := _HOST.match(rest, start))]
    # What a later @ follows may be part of a password, and so is never tried on its own.
    if not hosts or (hosts[-1].start() < starts[-1] and not _MACHINE.fullmatch(hosts[-1]['name'])):
        raise InputError('the URL has no valid host and port')
    # A bare word that a later @ follows is part of a password, and an IP address never is.
    *earlier, last = hosts
    earlier = [host for host in earlier if '.' in host['name'] or _MACHINE.fullmatch(host['name'])]
    if earlier and not _MACHINE.fullmatch(earlier[0]['name']):
        raise InputError('the URL has two possible hosts: write each other @ in it as %40')
    return (earlier or [last])[0]


@dataclass(frozen=True)
class Address:
    """A stream's URL as FFmpeg takes it, and a `name` for it that is safe to show."""

    scheme: str
    host: str
    name: str
    url: str = field(repr=False)

    @property
    def is_local(self) -> bool:
        """Whether the host is an IP address of a private network."""
        try:
            return ipaddress.ip_address(self.host).is_private
        except ValueError:
            return False

    @classmethod
    def parse(cls, text: str) -> 'Address':
        if not (match := _URL.fullmatch(text)):
            raise InputError("expected a camera's index or a URL")
        scheme, rest = match[1].lower(), match[2]
        host = _find_host(rest)
        login, tail = rest[: max(host.start() - 1, 0)], rest[host.end() :]
        parts = re.split('[?#]', tail)[0].split('/')
        shown = list(takewhile(_PLAIN_PART.fullmatch, parts))
        name = f'{scheme}://{host[0]}' + '/'.join(shown + ['...'] * (shown != parts))
        if scheme not in SCHEMES:
            raise InputError(f'{name}: a URL must start with one of {", ".join(SCHEMES)}')
        login = login and quote(os.fsencode(login), safe='%:') + '@'
        tail = quote(os.fsencode(tail), safe="%/?#[]@!$&'()*+,;=:|")
        return cls(scheme, host['name'].strip('[]'), name, f'{scheme}://{login}{host[0]}{tail}')
