import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from walkers import SIZE, body, found, labelme, leaning, results, rows

from mmcrrs.cameras.lens import PolynomialLens
from mmcrrs.cameras.lookup import Camera
from mmcrrs.cameras.pose import Pose
from mmcrrs.errors import InputError
from mmcrrs.inference.results import Frame, Result
from mmcrrs.tracking import Counter, CountWriter, Regions, Tracker
from mmcrrs.tracking.counting import crossings, edges
from mmcrrs.tracking.footing import Footing
from mmcrrs.tracking.reports import as_text

DOOR = ('door', 'line', [[100, 200], [300, 200]])
TILL = ('till', 'rectangle', [[100, 100], [300, 200]])


@pytest.fixture
def count(tmp_path):
    """The events of frames in shapes, as the file has them."""

    def run(frames, *shapes, interval=60, looking='auto'):
        tracker, counter = Tracker(), Counter(labelme(tmp_path / 'r.json', *shapes), looking)
        writer = CountWriter(tmp_path, interval, picture=False)
        for result in results(frames):
            tracked = result.detections.track_ids is not None
            writer.write(counter(result if tracked else tracker(result)))
        writer.close(True)
        return [(float(row['time']), row['event']) for row in rows(tmp_path / 'events.csv')]

    return run


def walk(*stops, shape=body, step=5):
    line = shapely.LineString(stops)
    points = line.interpolate(np.arange(0, line.length + 1e-9, step))
    return [[shape(*point)] for point in shapely.get_coordinates(points)]


def test_net_crossings_of_a_closed_line_are_changes_of_side():
    rng = np.random.default_rng(0)
    ring = shapely.LinearRing([(1, 1), (7, 1), (7, 7), (4, 3), (1, 7)])
    starts, stops = rng.integers(0, 9, (2, 3000, 2)).astype(float)  # Many hit a corner.
    turns, _ = crossings(*edges([shapely.LineString([(0, 0), (1, 0)]), ring]), starts, stops)
    hair = 1e-6 * np.array([np.cos(1), np.sin(1)])
    before, after = (shapely.contains_xy(shapely.Polygon(ring), p - hair) for p in (starts, stops))
    assert (turns[:, 1] == after.astype(int) - before).all()


@pytest.mark.parametrize('points', [DOOR[2], DOOR[2][::-1]])
def test_a_crossing_has_its_direction_and_time(count, points):
    frames = walk((200, 148), (200, 248), (200, 148))
    assert count(frames, ('door', 'line', points)) == [(1.04, 'down'), (2.96, 'up')]
    upright = ('door', 'linestrip', [point[::-1] for point in points])
    assert count(walk((148, 200), (248, 200)), upright) == [(1.04, 'right')]


def test_jitter_counts_once_and_turning_back_not_at_all(count):
    come, jitter = walk((200, 150), (200, 195)), [[body(200, 200 + y)] for y in [4, -4] * 40]
    assert [e for _, e in count(come + jitter + walk((200, 205), (200, 250)), DOOR)] == ['down']
    assert count(come + jitter + come[::-1], DOOR) == []
    assert [e for _, e in count(come[::-1] + come + jitter, TILL)] == ['enter']


def test_legs_that_are_hidden_for_a_moment_cross_nothing(count):
    whole, legless = [[body(200, 212)]] * 15, [[body(200, 188, height=36)]]
    assert count(whole + legless * 5 + whole, DOOR) == []
    assert [event for _, event in count(whole + legless * 15 + whole, DOOR)] == ['up', 'down']


def test_only_the_drawn_segment_counts(count):
    assert count(walk((305, 150), (305, 250)), DOOR) == []
    round_the_end = walk((290, 150), (290, 250), (340, 250), (340, 150), (290, 150), (290, 250))
    assert [event for _, event in count(round_the_end, DOOR)] == ['down', 'down']


def test_an_unconfirmed_track_counts_for_nothing_until_it_is_confirmed(count):
    frames = walk((200, 198), (200, 260), step=15)
    assert count(frames[:2], DOOR, TILL) == []
    assert [event for _, event in count(frames, DOOR)] == ['down']


def test_a_crossing_just_before_vanishing_counts(count):
    frames = walk((200, 148), (200, 203))
    assert count(frames, DOOR) == count(frames + [[]] * 80, DOOR) == [(1.04, 'down')]


def test_under_a_ceiling_camera_people_stand_at_their_inner_end(count):
    # Below the middle the head is the lowest point. It crosses the line, and the feet do not.
    frames = walk((450, 240), (400, 300), (320, 300), (320, 370), shape=leaning)
    heads, feet = (('line', 'line', [[280, y], [360, y]]) for y in (400, 340))
    assert count(frames, heads) == []
    assert [event for _, event in count(frames, feet)] == ['down']
    assert [event for _, event in count(frames, heads, looking='ahead')] == ['down']


def test_with_a_pose_the_foot_is_the_projected_point_on_the_ground():
    lens, pose = PolynomialLens(*SIZE, (200,)), Pose.stated((50, 20, 3))
    for x, y in ((3, 2), (0.5, -2), (6, 0), (-0.5, 0.5)):
        pole = np.array([(x, y, 0), (x, y, 1.7)]) - pose.translation
        foot, head = lens.project(pole @ pose.axes)
        ring = shapely.LineString([foot, head]).buffer(3, cap_style='flat').exterior.coords
        frame = Frame(None, SIZE, camera=Camera(lens, pose))
        assert Footing()(np.array([ring]), frame)[0][0] == pytest.approx(foot, abs=0.5)


def test_the_summary_has_worked_values(count, tmp_path):
    def frame(time):  # One stays from 2 s to 14 s. The other comes at 6 s, and never leaves.
        people = [body(150, 150 if 2 <= time <= 14 else 260), body(250, 150 if time >= 6 else 260)]
        return found(people, ids=[1, 2])

    count([frame(i / 10) for i in range(251)], TILL, DOOR, interval=10)
    assert [list(row.values()) for row in rows(tmp_path / 'summary.csv')] == [
        line.split(',')
        for line in (
            '0.0,10,door,person,2,0,0,0,0,0,,,,',
            '0.0,10,till,person,0,0,0,0,2,0,1.2,2,,',
            '10,20,door,person,0,1,0,0,0,0,,,,',
            '10,20,till,person,0,0,0,0,0,1,1.4,2,12.0,12.0',
            '20,25.0,till,person,0,0,0,0,0,0,1.0,1,19.0,19.0',
        )
    ]


def test_one_who_vanishes_has_left_when_last_seen_but_a_short_gap_is_no_exit(count):
    there = [[body(200, 150)]] * 10
    assert count(there + [[]] * 30 + there + [[]] * 99, TILL) == [(0.2, 'enter'), (4.9, 'exit')]


def test_events_can_be_read_as_they_happen(tmp_path):
    tracker, counter = Tracker(), Counter(labelme(tmp_path / 'r.json', ('=1+1', *DOOR[1:])))
    writer = CountWriter(tmp_path)
    for result in results(walk((200, 150), (200, 240))):
        writer.write(counter(tracker(result)))
    (row,) = rows(tmp_path / 'events.csv')
    writer.close(False)
    assert ','.join(row) == 'time,track,class,region,event'
    assert list(row.values())[1:] == ['1', 'person', "'=1+1", 'down']


def test_names_stay_text():
    risky = ['=A1', '+a', '-a', '@a', '\t=a', '＝a', '1-2', '007']
    assert list(map(as_text, risky)) == [f"'{name}" for name in risky]
    assert list(map(as_text, ['Tür', '2nd floor', -1.5])) == ['Tür', '2nd floor', -1.5]


def test_regions_are_read_joined_and_scaled(tmp_path):
    more = ('till', 'circle', [[500, 400], [510, 400]]), (' Private', *TILL[1:])
    path = labelme(tmp_path / 'r.json', DOOR, TILL, *more)
    path.write_bytes(b'\xef\xbb\xbf' + path.read_bytes())
    regions = Regions.read(path).fitted((320, 240))
    assert regions.lines[0].shape.bounds == (50, 100, 150, 100)
    assert [zone.shape.area for zone in regions.zones] == pytest.approx([5000 + 25 * np.pi], 1e-3)
    assert regions.ignored.area == regions.private.area == 5000
    with pytest.raises(InputError, match=r'r\.json: it was drawn on a picture of 640x480'):
        Regions.read(path).fitted((480, 640))


@pytest.mark.parametrize(
    ('shape', 'message'),
    [
        (('a', 'point', [[1, 2]]), 'neither a line nor a zone'),
        (('a', 'line', [[1, 2], [1, 2]]), 'no length'),
        (('a', 'polygon', [[0, 0], [1, 1], [2, 2]]), 'no area'),
        (('a', 'polygon', [[0, 0], [1, 1]]), 'cannot have 2'),
        (('a', 'line', [[0, 0], [1, float('nan')]]), 'not a number'),
        (('ignore', *DOOR[1:]), 'for an area'),
        ((' ', *DOOR[1:]), 'needs a name'),
    ],
)
def test_a_bad_shape_is_named(tmp_path, shape, message):
    with pytest.raises(InputError, match=rf'r\.json: shape 2 .*{message}'):
        Regions.read(labelme(tmp_path / 'r.json', DOOR, shape))


@pytest.mark.parametrize('content', [[], {}, dict(shapes=[]), dict(shapes=[dict(label='a')])])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / 'r.json').write_text(json.dumps(content))
    with pytest.raises(InputError, match=r'r\.json: '):
        Regions.read(tmp_path / 'r.json')


def events_at(tmp_path, places, *shapes):
    """Of one track that is at a height at each time."""
    counter, events = Counter(labelme(tmp_path / 'r.json', *shapes), 'ahead'), []
    for time, y in places:
        own = replace(found([body(200, y)]), track_ids=np.array([1]))
        events += counter(Result(Frame(None, SIZE, time), own)).extras['counts'].events
    return [(event.time, event.event) for event in events]


def test_nothing_is_counted_across_an_outage_but_slow_frames_are(tmp_path):
    outage = [(0, 150), (0.1, 150), (0.2, 150), (25, 260), (25.1, 260)]
    assert events_at(tmp_path, outage, DOOR, TILL) == [(0, 'enter'), (0.2, 'exit')]
    slow = [(0, 150), (8, 150), (16, 250)]
    assert events_at(tmp_path, slow, DOOR) == [(pytest.approx(12), 'down')]


def test_a_counter_by_itself_honours_private_regions(tmp_path):
    private = ('private', 'rectangle', [[0, 0], SIZE])
    counter = Counter(labelme(tmp_path / 'r.json', TILL, private))
    own = replace(found([body(200, 150)]), track_ids=np.array([1]))
    result = counter(Result(Frame.of(np.zeros((*SIZE[::-1], 3), np.uint8), time=0), own))
    assert not result.detections and not result.extras['counts'].events
    assert (result.frame.image == 114).all()
