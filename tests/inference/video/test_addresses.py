from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmcrrs.errors import InputError
from mmcrrs.inference.video import is_live
from mmcrrs.inference.video.addresses import Address


def test_what_is_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / '2024').mkdir()
    assert all(map(is_live, [0, '1', 'rtsp://cam/1', 'RTSPS://cam', ' https://cam/a.mp4\n']))
    assert not any(map(is_live, ['2024', Path('1'), True, '', '²', 'a.mp4', 'C://a.mp4', ['1']]))


@pytest.mark.parametrize(
    ('url', 'name'),
    [
        (
            'rtsp://me:SECRET@cam:554/Streaming/Channels/101',
            'rtsp://cam:554/Streaming/Channels/101',
        ),
        ('RTSP://me:SECRET@[::1]:554', 'rtsp://[::1]:554'),
        ('http://SECRET@cam/a.mp4', 'http://cam/a.mp4'),
        ('http://cam/video.cgi?user=me@home.org&pwd=SECRET', 'http://cam/video.cgi'),
        ('http://10.0.0.2:81/a?user=me@home.org&pwd=SECRET', 'http://10.0.0.2:81/a'),
        ('rtsp://10.0.0.2/user=me_password=SECRET_channel=1.sdp', 'rtsp://10.0.0.2/...'),
        ('rtsp://cam/live/password/SECRET', 'rtsp://cam/live/...'),
        ('rtsps://cam:7441/SECRETabcdef0123?enableSrtp', 'rtsps://cam:7441/...'),
    ],
)
def test_a_name_has_no_secret(url, name):
    address = Address.parse(url)
    assert address.name == name and 'SECRET' not in repr(address)
    assert address.url.lower() == url.lower()


@given(st.text('aZ09@:/?#+& ü', max_size=12), st.sampled_from(['nvr', 'nvr.lan:554', '10.0.0.2']))
def test_any_password_reaches_the_host(password, host):
    address = Address.parse(f'rtsp://admin:{password}@{host}/door?channel=1')
    parts = urlsplit(address.url)
    assert (parts.username, unquote(parts.password)) == ('admin', password)
    assert address.url.endswith(f'@{host}/door?channel=1')
    assert address.name == f'rtsp://{host}/door'


@pytest.mark.parametrize(
    ('url', 'cause'),
    [
        ('rtmp://me:SECRET@cam/1', 'rtmp://cam/1: a URL must start with one of rtsp'),
        ('rtsp://me:SECRET', 'no valid host'),
        ('rtsp://me:a@SECRET#b@127.0.0.1:port/1', 'no valid host'),
        ('rtsp://me:a@SECRET.b/c@nvr.lan/1', 'two possible hosts'),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, cause):
    assert is_live(url)
    with pytest.raises(InputError, match=cause) as caught:
        Address.parse(url)
    assert 'SECRET' not in str(caught.value)


def test_only_a_private_address_may_make_its_own_certificate():
    hosts = ['192.168.1.64:322', '[fd00::5]', '8.8.8.8', 'camera.lan', '10.0.0.1.example.com']
    local = [Address.parse(f'rtsps://me:10.0.0.1@{host}/1').is_local for host in hosts]
    assert local == [True, True, False, False, False]
