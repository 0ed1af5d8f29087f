# The paper's detector with the plus recipe.
_base_ = ['./yolox_s_crrs.py', './_base_/recipes/plus.py']
