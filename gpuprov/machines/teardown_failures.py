"""What a removal could not remove, and whether it still bills."""

from dataclasses import dataclass, field

from gpuprov.aws.failures import AwsError
from gpuprov.core.errors import GpuprovError, StillBilling
from gpuprov.core.ui import Ui


@dataclass
class TeardownFailures:
    billing: list[str] = field(default_factory=list)
    free: list[str] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)
    is_interrupted: bool = False
    """Then anything may be left, and `billing` need not have its id."""

    def add(self, what: str, why: AwsError | str, *, bills: bool = True) -> None:
        (self.billing if bills else self.free).append(f"{what}: {why}")
        if isinstance(why, AwsError) and why.fix not in self.fixes:
            self.fixes.append(why.fix)

    def add_unread(self, region: str, why: AwsError, *, bills: bool = True) -> None:
        self.add(f"whatever could not be listed in {region}", why, bills=bills)

    def fix(self, retry: str) -> str:
        return " ".join([*self.fixes, f"{retry} tries again."])

    def still_billing(self, retry: str, *, after: str = "") -> StillBilling:
        lines = [f"{after}\nThis may still be billing:".lstrip("\n"), *self.billing, *self.free]
        return StillBilling("\n  ".join(lines), self.fix(retry))

    def report(self, retry: str) -> None:
        if self.billing:
            raise self.still_billing(retry)
        if self.free:
            message = "\n  ".join(["Nothing is billing, but this is left:", *self.free])
            raise GpuprovError("left-behind", message, self.fix(retry))

    def report_billing(self, ui: Ui, name: str, *, after: str = "") -> None:
        """Raise if anything may still bill. What is free gets only a warning, since the command has other work."""
        if self.billing:
            raise self.still_billing(f"`gpuprov down {name}`", after=after)
        for leftover in self.free:
            ui.warn(f"Left for `gpuprov gc`, at no cost: {leftover}")
