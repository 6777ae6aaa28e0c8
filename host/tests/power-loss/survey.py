"""Builds the images of some cuts, checks each one, and counts."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from checks import Checker, Kind, Violation
from cli import Reseal
from cuts import Cut
from image import digest_of
from promises import Promises
from survival import EVERYTHING, NOTHING, ONLY_CONTENTS, ONLY_NAMES, RandomSurvival, Survival

#: One fault usually spoils many images, and the first few explain it.
REPORTED_VIOLATIONS_MAX = 8


@dataclass
class Survey:
    cuts: int = 0
    images: int = 0
    #: Each violation, with the cut and the image that showed it.
    violations: list[tuple[str, Violation]] = field(default_factory=list)

    def count(self, kind: Kind) -> int:
        """How many images have a violation of this kind."""
        return len({place for place, violation in self.violations if violation.kind is kind})

    def report(self) -> str:
        return "\n".join(
            f"{place}:\n    {violation.kind.value}: {violation.detail}"
            for place, violation in self.violations[:REPORTED_VIOLATIONS_MAX]
        )


def survey_cuts(reseal: Reseal, cuts: Iterable[Cut], random_images: int, seed: str) -> Survey:
    survey = Survey()
    checker = Checker(reseal)
    # An image that was checked before is checked again if more has been promised since.
    checked: set[tuple[bytes, Promises]] = set()
    for cut in cuts:
        survey.cuts += 1
        survivals: list[Survival] = [NOTHING, EVERYTHING, ONLY_NAMES, ONLY_CONTENTS]
        survivals += [RandomSurvival(f"{seed}/{cut.phase}/{survey.cuts}/{index}") for index in range(random_images)]
        for survival in survivals:
            image = cut.disk.after_cut(survival)
            key = (digest_of(image), cut.promises)
            if key in checked:
                continue
            checked.add(key)
            survey.images += 1
            place = f"phase {cut.phase}, cut {cut.moment}, with {survival}"
            survey.violations += [(place, violation) for violation in checker.check(image, cut.promises)]
    return survey
