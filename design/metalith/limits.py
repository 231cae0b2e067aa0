"""Holding figures of merit against a spec's limits."""

from msgspec.structs import asdict

from metalith.spec import AnyTarget, Spec

# For the yield, where the spec sets no limit on a figure: how far a made surface may fall from the design.
EFFICIENCY_KEPT, ERROR_GROWTH, ERROR_FLOOR, PURITY_LOST = 0.9, 1.5, 0.002, 0.02


def limits_of(spec: Spec, target: AnyTarget) -> dict[str, float]:
    """Such as {"min_efficiency": 0.3}: the target's own limits, over those of the whole surface."""
    both = [*asdict(spec.limits).items(), *asdict(target.limits).items()]
    return {name: value for name, value in both if value is not None}


def tolerated(figures: dict[str, float]) -> dict[str, float]:
    """Default limits for a made surface whose design has these figures."""
    limits = {"min_efficiency": EFFICIENCY_KEPT * figures["efficiency"]}
    for name, value in figures.items():
        if name.endswith("_error"):
            limits[f"max_{name}"] = max(ERROR_GROWTH * value, value + ERROR_FLOOR)
        elif name == "oam_purity":
            limits["min_oam_purity"] = value - PURITY_LOST
    return limits


def misses(figures: dict[str, float], limits: dict[str, float]) -> list[str]:
    """A sentence for each limit that is missed. Limits on other figures than these do not apply."""
    found = []
    for name, limit in limits.items():
        side, _, figure = name.partition("_")
        if figure in figures and not (
            figures[figure] >= limit if side == "min" else figures[figure] <= limit
        ):
            found.append(f"{figure} is {figures[figure]:.4g}, but {name} is {limit:g}")
    return found


def target_misses(spec: Spec, figures: list[dict[str, float]], by: str = "") -> list[str]:
    """`misses` for every target, each with its number and `by`, which says whose figures they are."""
    return [
        f"target {number}{by}: {miss}"
        for number, (target, own) in enumerate(zip(spec.targets, figures, strict=True), 1)
        for miss in misses(own, limits_of(spec, target))
    ]
