import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from support import photo

from mmcrrs.errors import InputError
from mmcrrs.pixels import image_size, measure_bit_depth, read_image

IMAGE = photo(0, (96, 64))
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'webp', 'tif'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_every_orientation_as_pillow_turns_it(tmp_path, suffix, orientation):
    path, exif = tmp_path / f'a.{suffix}', Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(IMAGE).save(path, exif=exif, lossless=True, subsampling=0)
    plain = Image.fromarray(IMAGE)
    plain.info['exif'] = exif.tobytes()
    expected = ImageOps.exif_transpose(plain)
    assert image_size(path) == expected.size
    assert np.abs(read_image(path)[..., ::-1] - np.asarray(expected, int)).mean() < 3


@pytest.mark.parametrize('with_exif', [False, True])
def test_an_orientation_in_xmp_alone_turns_neither_size_nor_pixels(tmp_path, with_exif):
    exif = Image.Exif()
    exif[0x010F] = 'A camera'
    Image.fromarray(IMAGE).save(tmp_path / 'a.jpg', xmp=XMP, exif=exif if with_exif else b'')
    assert Image.open(tmp_path / 'a.jpg').getexif()[0x0112] == 6
    assert image_size(tmp_path / 'a.jpg') == (96, 64)
    assert np.array_equal(read_image(tmp_path / 'a.jpg'), cv2.imread(str(tmp_path / 'a.jpg')))


@pytest.mark.parametrize('progressive', [0, 1])
def test_a_jpeg_that_has_lost_pixels_is_damaged_and_a_padded_one_is_not(tmp_path, progressive):
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    data = cv2.imencode('.jpg', noise, [cv2.IMWRITE_JPEG_PROGRESSIVE, progressive])[1].tobytes()
    path, third = tmp_path / 'a.jpg', len(data) // 3
    for damaged in (
        data[:third] + bytes(2 * third),
        data[:third] + bytes(2 * third) + data[-2:],
        data[:third] + data[-third:],
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r'a\.jpg: the image is damaged'):
            read_image(path)
    for whole in (data + bytes(5000), data + b'a trailer', data[:-2] + bytes(12) + data[-2:]):
        path.write_bytes(whole)
        assert np.array_equal(read_image(path), cv2.imdecode(np.frombuffer(data, np.uint8), 1))


@pytest.mark.parametrize('suffix', ['png', 'tif', 'bmp', 'webp'])
def test_a_cut_file_of_any_format_is_refused(tmp_path, suffix):
    data = cv2.imencode(f'.{suffix}', IMAGE)[1].tobytes()
    (tmp_path / f'a.{suffix}').write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match=rf'a\.{suffix}: '):
        read_image(tmp_path / f'a.{suffix}')


@pytest.mark.parametrize('suffix', ['png', 'tif'])
@pytest.mark.parametrize('bits', [8, 10, 12, 14, 16])
def test_a_sets_own_bits_give_back_the_8_bit_images(tmp_path, bits, suffix):
    images = [IMAGE, IMAGE // 10, np.dstack([IMAGE[..., 0]] * 3)]
    paths = [tmp_path / f'{index}.{suffix}' for index in range(3)]
    for path, image in zip(paths, [*images[:2], IMAGE[..., 0]], strict=True):
        cv2.imwrite(str(path), image.astype(np.uint16) << (bits - 8))
    assert measure_bit_depth(paths) == bits
    for path, image in zip(paths, images, strict=True):
        assert np.array_equal(read_image(path, bits), image)


def test_hot_pixels_do_not_set_the_scale_and_a_wrong_scale_is_refused(tmp_path):
    deep = IMAGE.astype(np.uint16) << 4
    hot = deep.copy()
    hot[0, 0] = 65535
    assert (measure_bit_depth([hot]), measure_bit_depth([IMAGE])) == (12, None)
    cv2.imwrite(str(tmp_path / 'full.png'), deep << 4)
    with pytest.raises(InputError, match=r'full\.png uses 16 .*12 or fewer.*bit_depth'):
        measure_bit_depth([*[deep] * 9, tmp_path / 'full.png'])
    with pytest.raises(InputError, match=r'full\.png: .*would be white'):
        read_image(tmp_path / 'full.png', 12)


def test_float_pixels_are_refused(tmp_path):
    cv2.imwrite(str(tmp_path / 'a.tif'), IMAGE[..., 0] / np.float32(255))
    with pytest.raises(InputError, match=r'a\.tif: '):
        read_image(tmp_path / 'a.tif')


@pytest.mark.filterwarnings('ignore:.*(EXIF|Truncated)')
@pytest.mark.parametrize('suffix', ['jpg', 'png', 'webp'])
def test_an_exif_block_that_is_cut_anywhere_does_not_lose_the_image(tmp_path, suffix):
    path, exif = tmp_path / f'a.{suffix}', Image.Exif()
    exif[0x0112], exif[0x0131] = 6, 'A program with a long name'
    block, sizes = exif.tobytes(), []
    for length in range(6, len(block) + 1):
        Image.fromarray(IMAGE).save(path, exif=block[:length], dpi=(72, 72))
        sizes.append(image_size(path))
        assert read_image(path).shape[1::-1] == sizes[-1]
    assert (sizes[0], sizes[-2]) == ((96, 64), (64, 96))


def stray(data, marker, count):
    """With bytes of no meaning before the first such marker."""
    at = data.index(marker)
    return data[:at] + b'\x11' * count + data[at:]


@pytest.mark.parametrize(
    ('settings', 'blemish'),
    [
        ([], lambda data: data),
        ([], lambda data: stray(data, b'\xff\xdb', 3)),
        ([], lambda data: stray(data, b'\xff\xda', 300)),
        ([], lambda data: data.replace(b'JFIF\0\1', b'JFIF\0\2')),
        ([cv2.IMWRITE_JPEG_PROGRESSIVE, 1], lambda data: stray(data, b'\xff\xda', 3)),
        ([cv2.IMWRITE_JPEG_RST_INTERVAL, 4], lambda data: stray(data, b'\xff\xd0', 20)),
    ],
)
def test_a_blemish_neither_condemns_a_jpeg_nor_hides_lost_pixels(tmp_path, settings, blemish):
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    clean = cv2.imencode('.jpg', noise, settings)[1]
    path, data = tmp_path / 'a.jpg', blemish(clean.tobytes())
    for whole in (data, data[:-2] + bytes(512) + data[-2:], data + bytes(512)):
        path.write_bytes(whole)
        assert np.array_equal(read_image(path), cv2.imdecode(clean, 1))
    third = len(data) // 3
    for damaged in (
        data[: 2 * third],
        data[: 2 * third] + data[-2:],
        data[: 2 * third] + bytes(20 * third) + data[-2:],
        data[:third] + data[-third:],
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r'a\.jpg: the image is damaged'):
            read_image(path)
