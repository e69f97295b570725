"""A Redshift output's settings, and the user and password that they lead to."""

from collections.abc import Mapping
from typing import Any

from eltkit.errors import ProjectError
from eltkit.project import values
from eltkit.project.profiles import Output
from eltkit.project.storage import copy_options
from eltkit.targets.aws import AWS_SETTINGS, Aws
from eltkit.targets.settings import need, read_settings

_LIBPQ = ("host", "user", "password", "dbname", "sslmode", "sslrootcert")
_SETTINGS: dict[str, values.Parser] = {
    **dict.fromkeys((*_LIBPQ, "cluster_id", "workgroup", "bucket", "iam_role"), values.text),
    **dict.fromkeys(("port", "connect_timeout"), values.count),
    "method": values.one_of("database", "iam"),
    "copy_options": copy_options,
    **AWS_SETTINGS,
}
_ALIASES = {"pass": "password", "database": "dbname", "serverless_work_group": "workgroup"}


def redshift_settings(output: Output) -> dict[str, Any]:
    settings = read_settings(output, _SETTINGS, _ALIASES)
    if settings.get("method") == "iam" and "cluster_id" in settings and "workgroup" in settings:
        raise ProjectError("give cluster_id for a cluster or workgroup for Serverless, not both.", output.place)
    return settings


def login(settings: Mapping[str, Any], aws: Aws) -> dict[str, Any]:
    """The arguments for libpq."""
    need(settings, "host", "dbname")
    given = {key: settings[key] for key in (*_LIBPQ, "port", "connect_timeout") if key in settings}
    usual = {"port": 5439, "connect_timeout": 10, "keepalives_idle": 60, "application_name": "eltkit"}
    if settings.get("method") == "iam":
        given["user"], given["password"] = _temporary_login(settings, aws)
    return usual | given | {"client_encoding": "utf8"}


def _temporary_login(settings: Mapping[str, Any], aws: Aws) -> tuple[str, str]:
    if "workgroup" in settings:
        with aws.client("redshift-serverless") as client:
            answer = client.get_credentials(workgroupName=settings["workgroup"], dbName=settings["dbname"])
        return answer["dbUser"], answer["dbPassword"]
    need(settings, "cluster_id")
    cluster = {"ClusterIdentifier": settings["cluster_id"], "DbName": settings["dbname"]}
    with aws.client("redshift") as client:
        if "user" in settings:
            answer = client.get_cluster_credentials(**cluster, DbUser=settings["user"])
        else:
            answer = client.get_cluster_credentials_with_iam(**cluster)
    return answer["DbUser"], answer["DbPassword"]
