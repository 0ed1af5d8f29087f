# WoodScape, in the paper's eight classes.
_base_ = '../loaders.py'

recipe_woodscape = dict(
    data_source=dict(
        type='WoodScapeDataset',
        data_root='data/woodscape',
        val_ratio=0.05,
        train=dict(split='train'),
        val=dict(split='val'),
    )
)
