"""`lgn recipes`"""

import yaml

from .recipe_book import read_recipe, recipe_paths, summary


def run(name: str | None) -> None:
    if name is not None:
        print(yaml.safe_dump(read_recipe(name), sort_keys=False), end="")
        return
    paths = recipe_paths()
    for recipe, path in paths.items():
        print(f"{recipe:{max(map(len, paths))}}  {summary(path)}")
    print("\nRun one with: lgn fit --config NAME [--config OVERLAY] --out DIR")
