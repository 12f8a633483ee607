"""Where Linux keeps the limits of a container or a scheduler's job."""

from pathlib import Path

ROOT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def control_groups(controller: str) -> list[Path]:
    """This process's groups and their parents, in either version. Any of them may set a limit."""
    folders = []
    for line in MEMBERSHIP.read_text("utf-8").splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            folders += [ROOT / controllers / part for part in (own, *own.parents)]
    return folders
