"""The parts that a sensor's features add to its C and to its core. Their rates are in `c_costs` and `rtl_costs`."""

from collections import Counter

from .c_plan import CPlan
from .rtl_features import FeatureSteps

_LOOPS = {
    "total": ("centre", "trend"),
    "farthest": ("dip", "peak"),
    "distance": ("spread", "motion"),
    "unlike": ("crossings", "above", "agreement"),
}
_LOOP_OF = {kind: loop for loop, kinds in _LOOPS.items() for kind in kinds}
_MOST_IMMEDIATE, _DEEPEST_RAM = 255, 2**15


def c_feature_parts(plan: CPlan) -> Counter[str]:
    assert plan.sensor
    window, records, parts = plan.sensor.window, plan.records, Counter[str]()
    divides, step = window.bit_count() > 1, 2 * len(plan.sensor.channels)
    for feature in records.features:
        if loop := _LOOP_OF.get(feature.kind):
            skipped = {"motion": feature.other, "crossings": 1, "trend": window % 2}.get(feature.kind, 0)
            parts[f"{loop} reading"] += window - skipped
            parts["far reading"] += window * (step > _MOST_IMMEDIATE)
            parts[f"{loop} code"] = 1
            parts[f"{feature.kind} feature"] += 1
        parts["division"] += divides and feature.kind == "centre"
    # The compiler drops a step from a loop that serves only the simpler of its kinds.
    parts["mask reading"] = parts["distance reading"] * ({*_LOOPS["distance"]} <= {*records.kinds})
    parts["flip reading"] = parts["farthest reading"] * ("dip" in records.kinds)
    parts.update({f"{kind} code": 1 for kind in records.kinds})
    parts.update({plan.form: 1, "feature": len(records.features), "division code": parts["division"] > 0})
    # Sizes that one instruction cannot hold.
    is_long = window * step > _MOST_IMMEDIATE
    parts.update({"long code": is_long * len(records.kinds), "far code": step > _MOST_IMMEDIATE})
    if plan.form != "straight":
        parts.update({"test": len(plan.bits), "key byte": records.key_bytes, "range code": records.has_ranges})
        parts["range feature"] = records.has_ranges * len(records.features)
    return _named(parts) + Counter({"data": records.data.size})


def rtl_feature_parts(features: FeatureSteps) -> Counter[str]:
    channels, steps = len(features.encoding.channels), features.steps
    used = {name for step in steps for name, value in step.items() if value}
    parts = Counter({"core": 1, "time bit": features.time_bits, "due bit": features.due_bits})
    parts.update({"channel": channels, "channel bit": (channels - 1).bit_length(), "step bit": len(steps).bit_length()})
    parts.update({"mean": "from_mean" in used, "later": "from_later" in used, "partner": "agrees" in used})
    parts.update({"extreme": bool(used & {"dips", "peaks"}), "count": "counts" in used})
    parts["division bit"] = (features.divides and "from_mean" in used) * features.time_bits
    parts["ram bank"] = (channels << features.time_bits) // _DEEPEST_RAM
    parts["range"] = features.tests - max(len(features.read), 1)
    return _named(parts)


def _named(parts: Counter[str]) -> Counter[str]:
    return Counter({f"sensor {name}": count for name, count in parts.items()})
