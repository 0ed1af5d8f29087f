# People in COCO-format photos. The data root holds train.json, val.json and images/.
_base_ = '../loaders.py'

recipe_coco_people = dict(
    data_source=dict(
        type='CocoPolygonDataset',
        data_root='data/coco_people',
        data_prefix=dict(img='images'),
        classes=['person'],
        train=dict(ann_file='train.json'),
        val=dict(ann_file='val.json'),
    ),
    # Photos show their objects at more sizes than one camera does.
    pipeline_steps=dict(CenteredAffine=dict(scaling_ratio_range=(0.7, 1.3))),
)
