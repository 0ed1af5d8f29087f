import pytest

from mmcrrs.errors import InputError
from mmcrrs.pairing import PathIndex

PATHS = ['cam1/1.png', 'cam2/1.png', '../photos/É.png', 'b.png', 'x/b.png', 'C.png', 'c.png']


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('/home/x/cam1/1.png', 'cam1/1.png'),
        ('.\\CAM2\\1.PNG', 'cam2/1.png'),
        ('cam3/1.png', None),
        ('e\u0301.png', '../photos/É.png'),
        ('b.png', 'b.png'),
        ('y/x/b.png', 'x/b.png'),
        ('c.png', 'c.png'),
        ('C.png', 'C.png'),
    ],
)
def test_a_path_means_the_file_that_it_ends_alike_with(name, expected):
    assert PathIndex((path, path) for path in PATHS).find(name) == expected


def test_a_name_that_could_mean_two_files_is_an_error():
    with pytest.raises(InputError, match=r'1\.png could be any of 2 .*cam1/1\.png and cam2'):
        PathIndex((path, path) for path in PATHS).find('1.png')
