from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.cameras.lookup import Cameras
from mmcrrs.cameras.pose import Pose


def test_a_lens_and_a_pose_can_be_given_as_objects():
    pose = Pose.stated((30, 0, 2))
    camera = Cameras(WOODSCAPE_FRONT, pose).of(None, (640, 483))
    assert camera == (WOODSCAPE_FRONT.resized(640, 483), pose)
