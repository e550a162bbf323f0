"""A real ClickHouse server on loopback, with its files in a folder of the test's."""
import contextlib
import functools
import http.client
import itertools
import os
import socket
import subprocess
import urllib.parse
from pathlib import Path

from .environment import need
from .process import process_group, wait_until
from .product import Profctl

CONFIG = """<yandex>
<logger><level>warning</level><log>{folder}/server.log</log></logger>
<listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
<path>{folder}/data/</path><tmp_path>{folder}/data/tmp/</tmp_path>
<users_config>users.xml</users_config><default_profile>default</default_profile>
<mark_cache_size>268435456</mark_cache_size><keep_alive_timeout>3</keep_alive_timeout><timezone>UTC</timezone>
{more}
</yandex>"""
USER = """<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>
<profile>{profile}</profile><quota>default</quota></{name}>"""
USERS = """<yandex><profiles><default><background_pool_size>2</background_pool_size></default>
<reader><readonly>1</readonly></reader></profiles>
<users>{users}</users><quotas><default/></quotas></yandex>"""


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class ClickHouse:
    """`with ClickHouse(folder) as server`. `users` maps names to passwords; `config` is more XML for the server.
    There are always the users `default` and, with readonly=1, `reader`.
    """

    def __init__(self, folder: Path, users: dict[str, str] | None = None, config: str = "") -> None:
        self.program = need(os.environ.get("PROFD_CLICKHOUSE", "clickhouse-server"))
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.running = contextlib.ExitStack()
        self.numbers = itertools.count()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.xml").write_text(CONFIG.format(folder=folder, port=self.port, more=config))
        accounts = [USER.format(name=name, password=word, profile="reader" if name == "reader" else "default")
                    for name, word in ({"default": "", "reader": ""} | (users or {})).items()]
        (folder / "users.xml").write_text(USERS.format(users="".join(accounts)))

    def __enter__(self) -> "ClickHouse":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def start(self) -> None:
        """Also after kill(), on the same port and data."""
        with open(self.folder / "output.log", "ab") as log:
            self.process = self.running.enter_context(process_group(
                [self.program, f"--config-file={self.folder}/config.xml"], cwd=self.folder, stdin=subprocess.DEVNULL,
                stdout=log, stderr=log))
        wait_until(self.answers, "ClickHouse to start")

    def answers(self) -> bool:
        assert self.process.poll() is None, "".join(log.read_text()[-2000:] for log in self.folder.glob("*.log"))
        try:
            return self.query("SELECT 1") == "1\n"
        except OSError:
            return False

    def kill(self) -> None:
        """With SIGKILL."""
        self.running.close()

    def query(self, sql: str, body: bytes | None = None, database: str = "default") -> str:
        """The reply, as tab-separated text unless the statement names a format. `body` is an INSERT's data."""
        parameters = {"database": database} | ({} if body is None else {"query": sql})
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            target = "/?" + urllib.parse.urlencode(parameters)
            connection.request("POST", target, sql.encode() if body is None else body)
            reply = connection.getresponse()
            text = reply.read().decode(errors="surrogateescape")
        assert reply.status == 200, text
        return text

    @functools.cached_property
    def tables(self) -> list[str]:
        """The tables that `profctl push` creates, in the database `model`."""
        ctl = Profctl("--db", self.folder / "model.db")
        ctl.run("record", "--", "true")
        ctl.run("push", "--clickhouse", self.url, "--database", "model")
        return self.query("SHOW TABLES", database="model").split()

    def new_database(self, tables: bool = False) -> str:
        """The name of an empty database, so that tests can share a server."""
        name = f"test{next(self.numbers)}"
        self.query(f"CREATE DATABASE {name}")
        for table in self.tables if tables else []:
            self.query(f"CREATE TABLE {name}.{table} AS model.{table}")
        return name
