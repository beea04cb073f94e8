"""`python as_on_windows.py MODULE ARGUMENTS...` runs a module without what Windows lacks.

The libraries have code of their own for Windows, which cannot run here, so they are loaded first.
"""

import asyncio
import os
import runpy
import select
import selectors
import signal
import socket
import sys
import time
from importlib import import_module

LIBRARIES = "aiohttp asyncpg click croniter nats psutil rich.progress urllib3 yaml zoneinfo"
UNIX_MODULES = "fcntl grp pty pwd readline resource syslog termios tty uvloop"
UNIX_ATTRIBUTES = {
    os: "O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK WNOHANG chown fchmod fchown fork getegid"
    " geteuid getgid getloadavg getpgid getuid killpg mkfifo nice register_at_fork"
    " sched_getaffinity set_blocking setsid sysconf uname wait",
    select: "epoll poll",
    selectors: "EpollSelector PollSelector",
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 SIGUSR2"
    " alarm pause pthread_kill pthread_sigmask setitimer",
    socket: "SO_REUSEPORT",
    time: "clock_gettime tzset",
}


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(selectors.SelectSelector())

    def add_signal_handler(self, *_):
        raise NotImplementedError


class Policy(asyncio.DefaultEventLoopPolicy):
    _loop_factory = Loop


if __name__ == "__main__":
    for name in [*LIBRARIES.split(), "concurrent.futures.thread"]:
        import_module(name)
    asyncio.set_event_loop_policy(Policy())
    sys.modules.update(dict.fromkeys(UNIX_MODULES.split()))
    for module, names in UNIX_ATTRIBUTES.items():
        for name in names.split():
            vars(module).pop(name, None)
    sys.platform = "win32"
    del sys.argv[0]
    sys.path[0] = ""
    runpy.run_module(sys.argv[0], run_name="__main__")
