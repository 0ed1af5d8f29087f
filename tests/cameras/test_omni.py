"""Each tool's file, against its model's published formula in Cartesian form."""

import json

import numpy as np
import pytest
import shapely
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mmcrrs.cameras import calibration, layouts
from mmcrrs.cameras.calibration import fit_lens, read_lens
from mmcrrs.cameras.ground import contact_points
from mmcrrs.cameras.image_circle import seen_region
from mmcrrs.cameras.pose import Pose
from mmcrrs.errors import InputError

SIZE = dict(image_width=1280, image_height=960)
CENTRE = (642.5, 476.25)
RADTAN = dict(k1=0.02, k2=1.5, p1=0.001, p2=-0.002)
OMNIDIR = dict(
    camera_matrix=[600, 1.5, 639.5, 0, 590, 479.5, 0, 0, 1],
    distortion_coefficients=[-0.1, 0.02, 0.003, -0.002],
    xi=1.2,
)
DIRECT = (-300, 0, 1.1e-3, -2e-7, 1e-9)
OCAMCALIB = f"""\
#polynomial coefficients for the DIRECT mapping function

5 {' '.join(f'{a:e}' for a in DIRECT)}

#polynomial coefficients for the inverse mapping function

3 470.0 290.0 -6.0

#center: "row" and "column", starting from 0

476.25 642.5

#affine parameters "c", "d", "e"

1.02 0.01 -0.03

#image size: "height" and "width"

960 1280
"""
ORB_SLAM = """\
%YAML:1.0
File.version: "1.0"
Camera.type: "KannalaBrandt8"
Camera.width: 800
Camera.height: 600
Camera.fps: 20\t# A tab.
Viewer.PointSize:2
"""


def orb_camera(name, cx=401):
    values = dict(fx=240, fy=241, cx=cx, cy=298, k1=0.02, k2=-0.01, k3=0.003, k4=-0.001)
    return ''.join(f'{name}.{key}: {value}\n' for key, value in values.items())


def kalibr(model, intrinsics, distortion='none', terms=()):
    camera = dict(camera_model=model, intrinsics=[*intrinsics, *CENTRE], resolution=[1280, 960])
    return dict(cam0=camera | dict(distortion_model=distortion, distortion_coeffs=list(terms)))


def mei(x, y, z, xi, k1=0, k2=0, p1=0, p2=0):
    """Mei and Rives, 2007."""
    u, v = np.array([x, y]) / (z + xi * np.sqrt(x * x + y * y + z * z))
    square = u * u + v * v
    radial = 1 + k1 * square + k2 * square**2
    return (
        u * radial + 2 * p1 * u * v + p2 * (square + 2 * u * u),
        v * radial + p1 * (square + 2 * v * v) + 2 * p2 * u * v,
    )


def double_sphere(x, y, z, xi, alpha):
    """Usenko, Demmel and Cremers, 2018."""
    d1 = np.sqrt(x * x + y * y + z * z)
    d2 = np.sqrt(x * x + y * y + (xi * d1 + z) ** 2)
    return np.array([x, y]) / (alpha * d2 + (1 - alpha) * (xi * d1 + z))


def extended(x, y, z, alpha, beta):
    """Khomutenko, Garcia and Martinet, 2016."""
    return np.array([x, y]) / (alpha * np.sqrt(beta * (x * x + y * y) + z * z) + (1 - alpha) * z)


#: A file, its focal lengths, and the map from a ray to units of those.
SPHERES = {
    'KITTI-360': (
        dict(
            SIZE,
            model_type='MEI',
            mirror_parameters=dict(xi=2.1),
            distortion_parameters=RADTAN,
            projection_parameters=dict(gamma1=1200, gamma2=1190, u0=CENTRE[0], v0=CENTRE[1]),
        ),
        (1200, 1190),
        lambda *ray: mei(*ray, 2.1, **RADTAN),
    ),
    'omni': (
        kalibr('omni', [1.8, 1000, 990], 'radtan', RADTAN.values()),
        (1000, 990),
        lambda *ray: mei(*ray, 1.8, **RADTAN),
    ),
    'omni alone': (kalibr('omni', [0.9, 500, 490]), (500, 490), lambda *ray: mei(*ray, 0.9)),
    'ds': (
        kalibr('ds', [-0.2, 0.59, 300, 295]),
        (300, 295),
        lambda *ray: double_sphere(*ray, -0.2, 0.59),
    ),
    'eucm': (
        kalibr('eucm', [0.63, 1.04, 370, 365]),
        (370, 365),
        lambda *ray: extended(*ray, 0.63, 1.04),
    ),
}
FILES = {name: row[0] for name, row in SPHERES.items()}
FILES.update(omnidir=OMNIDIR | SIZE, ocamcalib=OCAMCALIB)


@pytest.fixture(scope='module')
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp('lenses')

    def read(content, camera=''):
        text = content if isinstance(content, str) else yaml.dump(content)
        path = folder / ('lens.txt' if text.startswith('#') else 'lens.yaml')
        path.write_text(text, encoding='utf-8-sig', newline='\r\n')
        return read_lens(f'{path}{camera}')

    return read


def rays_within(degrees):
    angles, bearings = np.radians(np.linspace(0, degrees, 500)), np.arange(500)
    sines = np.sin(angles)
    return np.stack([sines * np.cos(bearings), sines * np.sin(bearings), np.cos(angles)], 1)


def assert_maps(lens, rays, pixels):
    np.testing.assert_allclose(lens.project(3 * rays), pixels + 0.5, atol=1e-3, rtol=0)
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    np.testing.assert_allclose(lens.unproject(pixels + 0.5), rays, atol=1e-6)


@pytest.mark.parametrize('name', SPHERES)
def test_sphere_models_follow_their_papers(read, name):
    content, focal, formula = SPHERES[name]
    rays = rays_within(110)
    assert_maps(read(content), rays, np.transpose(formula(*rays.T)) * focal + CENTRE)


def test_a_file_with_xi_is_of_cv2_omnidir(read):
    # From `cv2.omnidir.projectPoints`, which only OpenCV's contrib builds have.
    rays = np.array([[1, 0, 1], [-2, 1, 0.5], [0.3, -1, -0.2], [1, 2, -1]])
    pixels = [
        [858.4963, 479.7433],
        [284.3341, 654.9012],
        [790.5253, -21.7424],
        [919.7727, 1033.4236],
    ]
    assert_maps(read(OMNIDIR | SIZE), rays, np.array(pixels))


def test_a_file_without_a_size_takes_that_of_an_image_around_its_centre(tmp_path):
    (path := tmp_path / 'lens.xml').write_text(
        '<opencv_storage><camera_matrix><data>600 0 651.5 0 600 469.5 0 0 1</data></camera_matrix>'
        '<distortion_coefficients><data>-0.1 0.02 0 0</data></distortion_coefficients>'
        '<xi>1.2</xi></opencv_storage>'
    )
    lens = fit_lens(read_lens(path), (1280, 960))
    assert (lens.width, lens.height) == (1280, 960)
    assert np.degrees(lens.angles([950.1, 470])) == pytest.approx(60, abs=0.02)
    for size, stretched in [((640, 480), False), ((1280, 720), False), ((1280, 960), True)]:
        with pytest.raises(InputError, match=r'gives no size.*image_width'):
            fit_lens(read_lens(path), size, stretched=stretched)


def test_ocamcalib_counts_rows_first_and_camodocal_columns(read):
    first, second = np.random.default_rng(0).uniform(-450, 450, (2, 500))
    depth = -np.polyval(DIRECT[::-1], np.hypot(first, second))
    moved = np.stack([1.02 * first + 0.01 * second, -0.03 * first + second], 1)
    assert_maps(read(OCAMCALIB), np.stack([second, first, depth], 1), moved[:, ::-1] + CENTRE)
    camodocal = dict(
        SIZE,
        model_type='scaramuzza',
        poly_parameters={f'p{power}': a for power, a in enumerate(DIRECT)},
        inv_poly_parameters=dict(p0=470, p1=290),
        affine_parameters=dict(ac=1.02, ad=0.01, ae=-0.03, cx=CENTRE[0], cy=CENTRE[1]),
    )
    assert_maps(read(camodocal), np.stack([first, second, depth], 1), moved + CENTRE)


def test_kannala_brandt_as_camodocal_and_orb_slam_write_it(read):
    terms = dict(k2=0.02, k3=-0.01, k4=0.003, k5=-0.001, mu=240, mv=241, u0=401, v0=298)
    camodocal = dict(image_width=800, image_height=600, projection_parameters=terms)
    lenses = [read(camodocal | dict(model_type='KANNALA_BRANDT'))]
    for first in ('Camera', 'Camera1'):
        stereo = ORB_SLAM + orb_camera(first) + orb_camera('Camera2', cx=390)
        lenses += [read(' # A door.\n' + ORB_SLAM + orb_camera(first)), read(stereo, '#Camera1')]
        assert read(stereo, '#camera2').center == (390.5, 298.5)
        with pytest.raises(InputError, match='the cameras camera1, camera2'):
            read(stereo)
    assert len(set(lenses)) == 1
    assert lenses[0].project([1, 0, 1]) == pytest.approx([591.709, 298.5], abs=1e-3)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from(['omni', 'ds', 'eucm']), st.floats(0, 1), st.floats(0, 1))
def test_any_sphere_model_goes_there_and_back_as_far_as_it_reaches(read, model, a, b):
    terms = dict(omni=[3 * a], ds=[a - 0.5, b], eucm=[a, b + 0.5])[model]
    lens = read(kalibr(model, [*terms, 500, 490]))
    rays = rays_within(0.99 * np.degrees(lens.max_angle))
    assert lens.max_angle > 1
    np.testing.assert_allclose(lens.unproject(lens.project(rays)), rays, atol=1e-6)


@pytest.mark.parametrize('name', FILES)
def test_a_lens_is_stretched_written_and_read_back(read, name):
    lens, rays = read(FILES[name]), rays_within(100)
    written = json.dumps(calibration.calibration_of(lens.resized(320, 480)))
    np.testing.assert_allclose(read(written).project(rays), lens.project(rays) / (4, 2), atol=1e-6)


@pytest.mark.parametrize('name', FILES)
def test_a_post_stands_upright_in_views_and_at_its_place_in_metres(read, name):
    lens, pose = read(FILES[name]), Pose.stated((25, 10, 2))
    corners = [[3, 2, 0], [3, 2.2, 0], [3, 2.2, 1.5], [3, 2, 1.5]]
    ring = lens.project((corners - np.array(pose.translation)) @ pose.axes)
    region = seen_region((1280, 960), None, lens)
    contacts = contact_points(ring[None], np.ones(1), np.zeros(1, int), lens, pose, region)
    assert contacts[0] == pytest.approx([3, 2], abs=1e-3)
    shown = 0
    for view in layouts.upright(lens, pose, 640):
        own = view.from_frame(ring)
        if shapely.box(0, 0, *view.size).contains(shapely.Polygon(own)):
            np.testing.assert_allclose(view.to_frame(own), ring, atol=1e-3)
            assert own[0, 0] == pytest.approx(own[3, 0], abs=1e-3) and own[0, 1] > own[3, 1]
            shown += 1
    assert shown


FISHEYE = dict(SIZE, K=[400, 0, 639.5, 0, 400, 479.5, 0, 0, 1], D=[0.02, 0, 0, 0])
WOODSCAPE = dict(width=1280, height=966, cx_offset=0, cy_offset=0, aspect_ratio=1, k1=340, k2=0)
WOODSCAPE.update(k3=0, k4=0)
REFUSED = [
    (FISHEYE | dict(distortion_model='equidistant', xi=1.2), "xi = 1.2, which the 'fisheye'"),
    (FISHEYE | dict(fisheye_model=1, Xi=1.2), 'xi = 1.2'),
    (FISHEYE | dict(alpha=0.6, beta=1.1), 'alpha = 0.6.*camera_model'),
    (FISHEYE | dict(xi=-0.2, alpha=0.6), "alpha = 0.6, which the 'omni'"),
    (FISHEYE | dict(xi_left=1.3), 'xi_left = 1.3'),
    (FISHEYE | dict(omni=dict(xi1=1.3)), 'xi1 = 1.3'),
    (FISHEYE | dict(distortion_type='plumb_bob'), 'distortion_type is .plumb_bob'),
    (FISHEYE | dict(projection='equisolid'), 'equisolid'),
    (FISHEYE | dict(fisheye=False), "is 'false'"),
    (FISHEYE | dict(type='omnidir'), "'xi' is missing"),
    (FISHEYE | dict(K=[300, 0, 0.5, 0, 300, 0.5, 0, 0, 1]), 'centre .0.5, 0.5. may be in shares'),
    (FISHEYE | dict(p1=0.01), 'p1 = 0.01'),
    (FISHEYE | dict(distortion_model='equidistant', model_type='MEI'), "'equidistant' and .*MEI"),
    (FISHEYE | dict(dist_coeffs=[0.3, 0, 0, 0]), 'D and dist_coeffs disagree'),
    (FISHEYE | dict(intrinsics=[300, 300, 639.5, 479.5]), 'K and intrinsics disagree'),
    (dict(intrinsic=WOODSCAPE | dict(k5=2)), 'k5 = 2'),
    (FILES['KITTI-360'] | dict(distortion_parameters=RADTAN | dict(k3=0.1)), 'k3 = 0.1'),
    (FILES['KITTI-360'] | dict(model_type='PINHOLE'), 'PINHOLE'),
    (ORB_SLAM.replace('KannalaBrandt8', 'PinHole') + orb_camera('Camera1'), 'PinHole'),
    (orb_camera('Camera').replace('k3', 'p1').replace('k4', 'p2'), 'p1 and p2.*pinhole'),
    (kalibr('omni', [1, 500, 500], 'fov', [0.9]), 'fov'),
    (kalibr('ds', [0, 0.5, 300, 300], 'radtan', [0.1, 0, 0, 0]), 'no distortion'),
    (kalibr('ds', [0, 1.5, 300, 300]), 'alpha must be from 0 to 1'),
    (OCAMCALIB.replace('5 -3', '5 3'), 'below 0'),
    (OCAMCALIB.replace('5 -3', '6 -3'), 'five rows'),
    (OCAMCALIB.replace('960 1280', ''), 'five rows'),
    (FISHEYE | dict(K=[1, 0, 639.5, 0, 1, 479.5, 0, 0, 1]), '1 px is too short.*millimetres'),
    (FISHEYE | dict(K=[0.3, 0, 0.5, 0, 0.4, 0.5, 0, 0, 1]), '0.3 px is too short.*image widths'),
    (dict(intrinsic=WOODSCAPE | dict(k1=1.8)), '1.8 px is too short'),
]


@pytest.mark.parametrize(('content', 'cause'), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_key_that_would_change_the_lens_is_never_passed_over(read, content, cause):
    with pytest.raises(InputError, match=rf'lens\.(yaml|txt): .*{cause}'):
        read(content)
