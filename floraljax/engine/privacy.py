"""Whether anyone else could put a file in a folder, or put another folder in its place.

Stored programs are code, so this decides whether they may be loaded. The rule is like that of OpenSSH's
StrictModes: every step on the way to the folder must belong to this user or to root, and be closed to others.
"""

import os
import stat
import sys
from pathlib import Path

CAN_CHECK = os.name == "posix"


def exposure(folder: Path) -> str | None:
    """Why the absolute path `folder` is not private, or None if it is. If it is absent, its parents count."""
    if not CAN_CHECK:
        return "who may write to a folder cannot be checked on this system"
    try:
        status = folder.stat()  # This fails on a loop of links, which the walk would follow for ever.
    except FileNotFoundError:
        return _exposed_step(folder)
    # The sticky bit protects a folder's entries, but still lets others add their own.
    if _others_can_write(folder, status):
        return f"others can write to {folder}"
    return _exposed_step(folder)


def is_private_file(status: os.stat_result) -> bool:
    """Whether this is an ordinary file that only this user can change."""
    closed = not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid() and closed


def _exposed_step(path: Path) -> str | None:
    """The first step from the root to `path`, through any links, that someone else could replace."""
    for step in (*reversed(path.parents), path):
        try:
            status = step.lstat()
        except FileNotFoundError:
            return None
        if status.st_uid not in (0, os.geteuid()):
            return f"{step} belongs to another user"
        if stat.S_ISLNK(status.st_mode):
            if reason := _exposed_step(step.parent / step.readlink()):
                return reason
        # In a sticky folder such as /tmp, only an entry's owner can replace it. That owner is checked next.
        elif _others_can_write(step, status) and not status.st_mode & stat.S_ISVTX:
            return f"others can write to {step}"
    return None


def _others_can_write(path: Path, status: os.stat_result) -> bool:
    if status.st_mode & stat.S_IWOTH:
        return True
    return bool(status.st_mode & stat.S_IWGRP) and not _group_is_this_user(path, status.st_gid)


def _group_is_this_user(path: Path, group_id: int) -> bool:
    """Many Linux systems give each user a group of their own, and let it write to all their folders."""
    if sys.platform != "linux":
        return False
    import grp
    import pwd

    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(group_id)
        # With an access control list, the group's bits stand for everyone on the list.
        has_list = "system.posix_acl_access" in os.listxattr(path)
    except (KeyError, OSError):
        return False
    is_own = user.pw_gid == group_id and group.gr_name == user.pw_name
    return is_own and set(group.gr_mem) <= {user.pw_name} and not has_list
