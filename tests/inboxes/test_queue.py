"""A queue as a source and as a target, on a real ActiveMQ."""

import json

import pytest

import eltkit
from eltkit.inboxes.broker import Message
from eltkit.inboxes.messages import MessageSpool
from eltkit.project.project import read_project
from tests.support.operations import configure, killed_at, loaded
from tests.support.servers import tls_front

pytest_plugins = ["tests.support.operations"]


@pytest.fixture
def trades(project, broker):
    configure(project, connections={"mq": broker.login})
    return "stomp://mq/queue/trades"


def changes(frames):
    return [(frame.headers["eltkit-operation"], json.loads(frame.body)) for frame in frames]


def test_messages_load_in_order_and_equal_ones_both_count(project, broker, trades):
    project.feed("v N integer", inbox=trades)
    broker.send("trades", *(f'{{"v": {v}}}' for v in [*range(12), 11]), '{"v": "bad"}')
    report = project.run()
    assert [file.status for file in report.files] == ["loaded"] * 13 + ["failed"]
    assert project.column("SELECT v FROM t ORDER BY file_id") == [*range(12), 11]
    assert broker.take("trades") == []
    project.write(report.files[-1].path, '{"v": 11}')
    assert eltkit.retry((), project.root).ok
    assert project.rows("SELECT count(*) FROM t") == [(14,)]


@pytest.mark.parametrize("place", ["writing", "flush_folder", "eltkit.inboxes.broker:Broker.acknowledge"])
def test_a_message_that_a_crash_has_redelivered_loads_once(project, broker, trades, place):
    project.feed(inbox=trades)
    broker.send("trades", '{"v": "a"}')
    killed_at(project, place if ":" in place else f"eltkit.inboxes.messages:{place}", "run")
    # What was spooled is loaded and archived before the broker sends it again.
    project.run(read_locally=True)
    assert project.run().ok
    assert (project.column("SELECT v FROM t"), broker.take("trades")) == (["a"], [])


def test_a_redelivery_under_a_new_id_is_known_by_its_content(project):
    project.feed(inbox="stomp://mq/queue/trades")
    spool = MessageSpool(project.root / "spool", read_project(project.root).feeds["t"])

    def rabbit(session, redelivered):
        return [
            Message({"message-id": f"T_1@@session-{session}@@{n}", "redelivered": redelivered}, b"{}") for n in "12"
        ]

    with pytest.raises(ZeroDivisionError):
        spool.keep(rabbit("a", "false"), lambda _: 1 / 0)
    spool.keep(rabbit("b", "true"), lambda _: None)
    assert len(list(spool.folder.glob("t_*"))) == 2
    spool.keep(rabbit("c", "true"), lambda _: None)
    assert len(list(spool.folder.glob("t_*"))) == 4


def test_each_message_is_answered_under_its_id(project, broker, trades):
    project.feed("v N integer", inbox=trades, reply="stomp://mq/queue/answers")
    broker.send("trades", '{"v": 1}', correlation_id="trade:1")
    broker.send("trades", '{"v": "x"}', correlation_id="trade:2")
    project.run()
    answers = [(frame.headers["correlation-id"], json.loads(frame.body)["status"]) for frame in broker.take("answers")]
    assert answers == [("trade:1", "pass"), ("trade:2", "fail")]


def test_watch_outlives_a_restart_of_the_broker(project, broker, trades, start_watch):
    project.feed(inbox=trades)
    service = start_watch()
    broker.send("trades", '{"v": "a"}')
    service.wait_for(lambda: len(loaded(project)) == 1)
    broker.stop()
    service.wait_to_say("can't use the broker")
    broker.start()
    broker.send("trades", '{"v": "b"}')
    service.wait_for(lambda: len(loaded(project)) == 2)
    service.stop()
    assert project.column("SELECT v FROM t") == ["a", "b"]


def test_a_queue_target_gets_each_change_once(project, broker):
    project.output("mq", broker.login | {"retries": 0})
    project.feed(
        "k N integer\nv Y decimal(30,2)", mode="upsert", unique_key="k", hard_deletes="invalidate", targets="mq"
    )
    project.load("t_1.csv", "k,v\n1,12345678901234567890.10\n2,\n")
    first = [
        ("write", {"k": 1, "v": "12345678901234567890.10", "file_id": 1}),
        ("write", {"k": 2, "v": None, "file_id": 1}),
    ]
    assert sorted(changes(broker.take("t")), key=str) == first
    broker.stop()
    project.drop("t_2.csv", "k,v\n2,5\n")
    assert [table.status for table in project.run().published] == ["failed"]
    broker.start()
    assert project.run().ok and project.run().ok
    assert changes(broker.take("t")) == [("delete", {"k": 1}), ("write", {"k": 2, "v": "5.00", "file_id": 2})]


def test_outgoing_messages_are_shaped_by_a_template(project, broker):
    project.write("templates/t.xml.j2", "<trade>{{ v }}</trade>")
    project.output("mq", broker.login | {"destination": "/queue/out", "templates": {"t": "templates/t.xml.j2"}})
    project.feed(targets="mq", mode="replace")
    project.load("t_1.csv", "v\n</trade>&\n")
    project.load("t_2.csv", "v\nb\n")
    sent = [(frame.headers["eltkit-operation"], frame.body.strip()) for frame in broker.take("out")]
    assert sent == [("write", b"<trade>&lt;/trade&gt;&amp;</trade>"), ("reset", b"{}"), ("write", b"<trade>b</trade>")]


def test_messages_that_a_crash_sends_twice_load_once_downstream(project, broker):
    project.output("mq", broker.login | {"destination": "/queue/relay"})
    project.write("rules.csv", "name,targets,inbox\nt,mq,\ncopy,,stomp://mq/queue/relay\n")
    project.drop("t_1.csv", "v\na\na\n")
    killed_at(project, "eltkit.targets.queue:QueueTarget._move", "run", "--select", "t")
    project.run(select="t")
    project.run(select="copy")
    assert project.column("SELECT v FROM copy") == ["a", "a"]


def test_a_change_after_a_crash_leaves_no_row_behind_downstream(project, broker):
    project.output("mq", broker.login | {"destination": "/queue/mirror"})
    project.feed("k N integer", mode="upsert", unique_key="k", hard_deletes="Y", targets="mq")
    project.load("t_1.csv", "k\n1\n")
    project.drop("t_2.csv", "k\n1\n2\n")
    killed_at(project, "eltkit.targets.queue:QueueTarget._move", "run")
    project.load("t_3.csv", "k\n1\n")
    sent = [(operation, row.get("k")) for operation, row in changes(broker.take("mirror"))]
    assert sent == [("write", 1), ("write", 2), ("reset", None), ("write", 1)]


def test_a_value_that_a_template_would_change_is_not_sent(project, broker):
    project.write("t.xml.j2", "<trade>{{ v }}</trade>")
    project.output("mq", broker.login | {"destination": "/queue/exact", "template": "t.xml.j2"})
    project.feed(targets="mq")
    project.drop("t_1.csv", "v\na\nb\x01c\n")
    assert "can't hold" in project.run().published[0].message
    assert broker.take("exact") == []


def test_a_broker_behind_tls_is_verified(project, broker, certificates):
    project.feed(inbox="stomp://mq/queue/trades")
    broker.send("trades", '{"v": "a"}')
    with tls_front(broker.port, certificates.server_context()) as port:
        login = broker.login | {"port": port, "tls": "Y"}
        configure(project, connections={"mq": login})
        assert "certificate" in project.run().errors[0]
        configure(project, connections={"mq": login | {"ca_file": certificates.ca_file}})
        assert project.run().ok
    assert project.column("SELECT v FROM t") == ["a"]


def test_messages_that_wait_under_an_old_url_load_first(project, broker, trades):
    project.feed(inbox=trades, mode="upsert", unique_key="k", reply="stomp://mq/queue/answers")
    for k, v in ("ax", "bx"):
        broker.send("trades", json.dumps({"k": k, "v": v}), correlation_id=k)
    killed_at(project, "eltkit.load.loader:Loader.prepare", "run")
    configure(project, connections={"bus": broker.login})
    project.feed(inbox="stomp://bus/queue/trades", mode="upsert", unique_key="k", reply="stomp://bus/queue/answers")
    broker.send("trades", '{"k": "b", "v": "y"}', correlation_id="c")
    assert project.run().ok
    assert project.rows("SELECT k, v FROM t ORDER BY k") == [("a", "x"), ("b", "y")]
    assert sorted(frame.headers["correlation-id"] for frame in broker.take("answers")) == ["a", "b", "c"]
    assert project.run().files == []
