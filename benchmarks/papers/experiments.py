"""The experiments, and what the papers report for them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from lgn_lightning.cli.recipe_book import read_recipe

from .source_split import write_split

RESULT = "result.json"
METHODS = ("product", "zadeh", "lukasiewicz", "lukasiewicz-a", "lukasiewicz-ab", "stochastic", "mlp", "ours")
"""The last is the best that this library does with as many gates, by the recipe `ours/EXPERIMENT`."""


@dataclass(frozen=True)
class Experiment:
    """
    Attributes:
        title: For tables.
        seeds: How many to run by default.
        files: The training and the test data inside a local data folder.
        published: Percent by method, in the order of the papers' METHODS. Where both papers have a figure, the higher.
        takes_source_split: Whether its one file is split as the papers' source library does it.
        is_tiny: Whether one run of a softmax method also trains all the seeds side by side.
        full_length: The methods that fall short in a short run, and so take the papers' own protocol.
    """

    title: str
    seeds: int
    files: tuple[str, ...]
    published: tuple[float | None, ...]
    takes_source_split: bool = False
    is_tiny: bool = False
    full_length: tuple[str, ...] = ()

    @property
    def methods(self) -> dict[str, float | None]:
        """Those that a paper reports, the stochastic one, and for tables ours. Ours has the best figure for gates."""
        pairs = zip(METHODS, self.published, strict=False)
        found = {method: figure for method, figure in pairs if figure is not None or method == "stochastic"}
        best = max(figure or 0 for method, figure in found.items() if method != "mlp")
        return found if self.files[0] in _IMAGES else found | {"ours": best}


def _monk(number: int, *published: float | None, full_length: tuple[str, ...] = ()) -> Experiment:
    files = f"monks/monks-{number}.train", f"monks/monks-{number}.test"
    return Experiment(f"MONK-{number}", 100, files, published, is_tiny=True, full_length=full_length)


_CIFAR = ("cifar10-5bit",)
_IMAGES = ("mnist", *_CIFAR)
_MAIN = ("product", "stochastic")
_LUKASIEWICZ = ("lukasiewicz", "lukasiewicz-a", "lukasiewicz-ab")
EXPERIMENTS = {
    "monk-1": _monk(1, 100, 100, 100, 100, 100, None, 100, full_length=_LUKASIEWICZ),
    "monk-2": _monk(2, 78.24, 89.32, 56.94, 61.57, 49.77, None, 100),
    "monk-3": _monk(3, 95.37, 91.74, 93.98, 78.24, 69.44, None, 93.5),
    "adult": Experiment(
        "Adult", 10, ("adult/adult.data", "adult/adult.test"), (84.87, 75.4, 82.62, 84.57, 84.59, 84.99, 84.9)
    ),
    "breast-cancer": Experiment(
        "Breast Cancer",
        100,
        ("breast-cancer/breast-cancer.data",),
        (75.57, 68.56, 70, 74.29, 70, 76, 75.31),
        takes_source_split=True,
        is_tiny=True,
    ),
    "mnist-small": Experiment("MNIST small", 3, ("mnist",), (96.34, 94.52, 93.93, 95.55, 96.31, None, 97.92)),
    "cifar10-small": Experiment("CIFAR-10 small", 3, _CIFAR, (45.75, 45.45, 36.92, 41.14, 42.44, 47.11, 50.79)),
    "mnist": Experiment("MNIST", 1, ("mnist",), (98.47, 93.33, 95.05, 97.36, 97.4, 98.61, 98.4), full_length=_MAIN),
    "cifar10-medium": Experiment(
        "CIFAR-10 medium",
        1,
        _CIFAR,
        (57.37, 55.55, 52.23, 54.88, 55.3, 57.85, None),
        full_length=(*_MAIN, "lukasiewicz-ab"),
    ),
    "cifar10-large": Experiment("CIFAR-10 large", 1, _CIFAR, (60.49, 57.28, 53.48, 57.78, 58.09, 61.21, 57.08)),
    "cifar10-large-x2": Experiment("CIFAR-10 large×2", 1, _CIFAR, (61.6, None, None, None, None, 62.11, None)),
    "cifar10-large-x4": Experiment("CIFAR-10 large×4", 1, _CIFAR, (61.51, None, None, None, None, 61.85, None)),
}


@dataclass(frozen=True)
class Run:
    experiment: str
    method: str
    seed: int
    seeds_beside: int = 0
    """How many seeds it also trains side by side, whose scores stand for its own."""

    def folder(self, root: Path) -> Path:
        return root / self.experiment / self.method / f"seed-{self.seed}"

    @property
    def recipes(self) -> list[str]:
        name, experiment = self.experiment, EXPERIMENTS[self.experiment]
        recipes = [f"ours/{name}"] if self.method == "ours" else [f"paper/{name}", f"method/{self.method}"]
        has_images = experiment.files[0] in _IMAGES
        if self.method in experiment.full_length:
            # Before the method, since the stochastic paper has a rate of its own.
            recipes[1:1] = [
                "paper/full-length" if has_images else "paper/full-length-table",
                *["paper/grey"] * (name == "mnist"),
            ]
        return recipes + ["paper/all-data"] * has_images

    def arguments(self, data: Path | None, folder: Path) -> list[str]:
        """For `lgn fit`. Without a data folder, the recipe downloads its data. A split is written to `folder`."""
        experiment, recipes = EXPERIMENTS[self.experiment], self.recipes
        words = [*(word for recipe in recipes for word in ("--config", recipe)), "--seed_everything", str(self.seed)]
        files = [data / file for file in experiment.files] if data else []
        if experiment.takes_source_split:
            files = write_split(files[0] if files else read_recipe(recipes[0])["data"]["path"], folder)
        for flag, file in zip(["--data.path", "--data.test_path"], files, strict=False):
            words += [flag, str(file.resolve())]
        return words


def runs_of(name: str, methods: Collection[str], seeds: int | None) -> list[Run]:
    experiment = EXPERIMENTS[name]
    count, chosen = seeds or experiment.seeds, [method for method in experiment.methods if method in methods]
    apart = [method for method in chosen if not experiment.is_tiny or method in ("stochastic", "mlp", "ours")]
    together = [Run(name, method, 0, count) for method in chosen if method not in apart]
    return together + [Run(name, method, seed) for seed in range(count) for method in apart]
