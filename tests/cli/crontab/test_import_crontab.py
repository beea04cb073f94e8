"""`tickwheel import-crontab`. The commands that it writes are run in a real shell."""

import getpass
import os
import shutil
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from tickwheel.cli.main import main
from tickwheel.cli.schedules.reading import read_schedules
from tickwheel.cli.schedules.source import Source


def convert(crontab, *options, file="-"):
    arguments = ["import-crontab", file, "--timezone", "europe/berlin", *options]
    result = CliRunner().invoke(main, arguments, input=crontab, catch_exceptions=False)
    read_schedules(Source("out", result.stdout_bytes), {})
    result.file = yaml.safe_load(result.stdout_bytes)
    return result


def output_of(crontab, home, *options):
    (script,) = convert(crontab, *options).file["commands"].values()
    environment = {"HOME": str(home), "PATH": os.environ["PATH"] + ":/usr/sbin"}
    done = subprocess.run(
        ["/bin/sh", "-c", script], input=b"echo payload", capture_output=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def names(crontab, *options):
    return [job["name"] for job in convert(crontab, *options).file["jobs"]]


def test_a_job_behaves_as_under_cron():
    result = convert("# Nightly\n30\t2  * * mon-fri\t/opt/backup.sh --all")
    (job,) = result.file["jobs"]
    assert job == {
        "name": "crontab.backup-0d01",
        "type": "crontab.backup-0d01",
        "schedule": {"cron": "30 2 * * mon-fri", "timezone": "Europe/Berlin"},
        "maxRetries": 0,
        "timeout": "7d",
        "catchUp": "none",
    }
    assert "  # Nightly\n  - name:" in result.stdout
    assert (result.exit_code, result.stderr) == (0, "Carried over 1 of 1 jobs.\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same(encoding):
    text = "A='é'\n\n@daily echo $A\n"
    assert convert(text.replace("\n", "\r\n").encode(encoding)).stdout == convert(text).stdout


@pytest.mark.parametrize(
    ("crontab", "printed"),
    [
        ('A = " it\'s "\nB=$A b\nC=\n@daily echo "[$A][$B][${C-x}]"', "[ it's ][$A b][]\n"),
        ("A=1\n@daily echo $A\nA=2", "1\n"),
        ("@daily A=3 sh -c 'echo $A' # a comment", "3\n"),
        (r"@daily printf '\%s|' 100\% 'a\b'", r"100%|a\b|"),
        (r"@daily printf '\%s' 'a\\b'", r"a\b"),
        (r"@daily cat%$A 5\%%END%%last", "$A 5%\nEND\n\nlast\n"),
        ("@daily cat%one%", "one\n"),
        ("SHELL=/bin/bash\n@daily [[ -n $BASH ]] && echo {1..3} 'x'", "1 2 3 x\n"),
        ("HOME=/usr\n@daily pwd", "/usr\n"),
        ("@daily sh", ""),
    ],
)
def test_a_command_does_what_it_did(crontab, printed, tmp_path):
    assert output_of(crontab, tmp_path) == printed


def test_a_command_starts_at_home(tmp_path):
    assert output_of("@daily pwd", tmp_path) == f"{tmp_path}\n"


def test_a_system_crontab_keeps_its_users(tmp_path):
    can_switch = os.geteuid() == 0 and shutil.which("runuser", path="/usr/sbin:/sbin")
    user = "nobody" if can_switch else getpass.getuser()
    crontab = f"A=1\n@daily {user} echo $A $(id -un); cat%it's"
    assert output_of(crontab, tmp_path, "--system") == f"1 {user}\nit's\n"


def test_the_user_column_is_detected_or_asked_about(tmp_path):
    assert names("17 * * * * root cd / && run-parts --report /etc/cron.hourly")[0].startswith(
        "crontab.run-parts-cron-hourly-"
    )
    assert "runuser" not in convert("@daily php /srv/cron.php").stdout
    for doubtful in ("@daily deploy /opt/x", "@daily root /opt/x\n@daily /opt/y"):
        result = convert(doubtful)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "<stdin>:1: is `" in result.stderr
    assert "deploy /opt/x" in convert("@daily deploy /opt/x", "--no-system").stdout
    (tmp_path / "cron.d").mkdir()
    (path := tmp_path / "cron.d" / "shop").write_text("@daily deploy /opt/x")
    result = convert("", file=str(path))
    assert (result.file["set"], "runuser -u deploy" in result.stdout) == ("shop", True)


def test_cron_tz_and_random_delay_hold_from_their_line_on():
    crontab = "@daily true\nCRON_TZ='Asia/Tokyo'\nRANDOM_DELAY=9\n@daily true\nCRON_TZ=\n@daily ls"
    schedules = [job["schedule"] for job in convert(crontab).file["jobs"]]
    assert [(s["timezone"], s.get("jitter")) for s in schedules] == [
        ("Europe/Berlin", None),
        ("Asia/Tokyo", "9m"),
        ("Europe/Berlin", "9m"),
    ]


@pytest.mark.parametrize(
    ("command", "slug"),
    [
        (
            "cd /srv && .venv/bin/python manage.py clearsessions >>/tmp/log 2>&1",
            "manage-clearsessions",
        ),
        ("flock -n /tmp/a.lock nice -n 5 php artisan schedule:run", "artisan-schedule-run"),
        ("test -x /usr/sbin/anacron || { cd / && /opt/rotate.sh; }", "rotate"),
        ("PGPASSWORD=hunter pg_dump -U me shop | gzip", "pg-dump"),
        ("mysqldump -p hunter", "mysqldump"),
        ("/opt/备份", "job"),
    ],
)
def test_names_are_readable(command, slug):
    assert names(f"@daily {command}")[0][:-5] == f"crontab.{slug}"


def test_names_survive_edits_elsewhere_and_differ():
    (name,) = names("@daily /opt/a 1")
    edited = names("PATH=/bin\n@daily /opt/a 2\n5 * * * * /opt/a 1\n@weekly /opt/a 1")
    assert edited[0] != name
    assert edited[1:] == [name, f"{name}-2"]
    assert names("@daily /opt/a 1", "--set", "web1") == [name.replace("crontab", "web1")]


def test_lines_that_differ_from_cron_are_named():
    result = convert(
        "MAILTO=ops\nTZ=UTC\nPATH=$PATH:/opt\n@reboot /opt/start\n*/90 * * * * /opt/a\n"
        "0 22-4 * * * /opt/b\n0 0 * * * date +%F\n-5~20 ~ * * * /opt/c\n"
    )
    assert result.exit_code == 0
    *notes, summary = result.stderr.splitlines()
    assert [note.split(":")[1] for note in notes] == list("12345678")
    assert summary == "Carried over 4 of 5 jobs."
    assert "# @reboot /opt/start" in result.stdout
    crons = [job["schedule"]["cron"] for job in result.file["jobs"]]
    assert crons == ["*/60 * * * *", "0 22-4 * * *", "0 0 * * *", "5 0 * * *"]


@pytest.mark.parametrize(
    "line",
    [
        b"61 * * * * /opt/a",
        b"* * * * /opt/a",
        b"0 0 2 * * * /opt/a",
        b"0 0 30 2 * /opt/a",
        b"@sometimes /opt/a",
        b"@daily %input",
        b"@daily /opt/caf\xe9",
        b"\x1b[31m nonsense\xe2\x80\xa8set: x",
    ],
)
def test_a_faulty_line_is_named_and_the_rest_is_printed(line):
    result = convert(b"# caf\xe9\n@daily /opt/good\n" + line)
    assert (result.exit_code, len(result.file["jobs"])) == (1, 1)
    assert result.stderr.startswith("<stdin>:3: not carried over: ")


def test_nothing_is_printed_without_a_job_or_a_zone():
    results = convert("# nothing\n"), convert("@daily ls", "--timezone", "Mars/Olympus")
    assert [(result.exit_code, result.stdout) for result in results] == [(1, ""), (2, "")]


def test_crons_own_options_are_not_part_of_the_command(tmp_path):
    assert output_of("0 2 * * * -n echo ran", tmp_path) == "ran\n"
    result = convert("0 2 * * * root -q -sn echo ran")
    assert result.file["jobs"][0]["overlap"] == "skip"
    assert all(f":1: `-{letter}`" in result.stderr for letter in "nqs")


@pytest.mark.parametrize(
    ("line", "cause", "status"),
    [
        ("0 2 * * * -x /opt/a", "an option and no program", 1),
        ("0 2 * * * -n", "is empty", 1),
        ("0 2 * * * # later", "is empty", 1),
        ("0 0 2 * * MON-FRI /opt/a", "this line has more", 1),
        ("H/15 * * * * /opt/a", "`jitter`", 1),
        ("CRON_TZ=UTC 0 2 * * * /opt/a", "a line of its own", 1),
        ("0 2 * * * /opt/a\xa0--all", "no-break space", 0),
        ("0 2 * * * /opt/a \u2013all", "en dash", 0),
        ("0 2 * * * /opt/a \\", "cannot be continued", 0),
        ("0 2 * * * /opt/a &", "ends in `&`", 0),
        ("0 2 * * * /opt/a &>/dev/null", "`&>` needs bash", 0),
        ("0 2 * * * www-data /opt/a", "looks like a user", 0),
        ("0 2 * * * echo $(date +%F)", "cannot parse", 0),
        ("0 9 1-7 * MON /opt/a", "`MON#1`", 0),
    ],
)
def test_a_line_that_cannot_be_what_was_meant_is_named(line, cause, status):
    result = convert(f"{line}\n@daily /opt/b", "--no-system")
    assert any(":1: " in note and cause in note for note in result.stderr.splitlines())
    assert ":2: " not in result.stderr
    assert result.exit_code == status


def test_sound_commands_get_no_note():
    crontab = "@daily echo 'a\xa0\u2013 &> b' >/dev/null 2>&1 && 'ls' # it's &\n@every 5m /opt/a"
    assert convert(crontab).stderr == "Carried over 2 of 2 jobs.\n"
