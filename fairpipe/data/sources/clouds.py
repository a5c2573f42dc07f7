"""How to reach S3, Google Cloud Storage and Azure Blob Storage."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, ClassVar
from urllib.parse import urlsplit

from fairpipe.base.errors import InputError
from fairpipe.data.sources.spec import SourceSpec

_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_AZURE_ACCOUNT = "AZURE_STORAGE_ACCOUNT_NAME"
_AZURE_KEYS = ("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN")


@dataclass(frozen=True)
class Cloud(ABC):
    """Credentials stay in the environment, so that a pickled part holds none."""

    scheme: ClassVar[str]
    to_check: ClassVar[str]
    """What to look at when a request is refused."""

    endpoint: str | None
    region: str | None = None

    def client(self) -> Any:
        return _client(self, *map(_first, (*_AWS_KEYS, _AZURE_ACCOUNT, *_AZURE_KEYS)))

    @abstractmethod
    def connect(self) -> Any:
        """A file system of Arrow's."""

    @abstractmethod
    def storage_options(self) -> dict[str, str]:
        """For delta-rs and Polars."""

    def iceberg_properties(self) -> dict[str, str]:
        return {}

    @property
    def _allows_http(self) -> str | None:
        return "true" if (self.endpoint or "").startswith("http:") else None


class S3(Cloud):
    scheme = "s3"
    to_check = "the region, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

    @classmethod
    def of(cls, spec: SourceSpec) -> "S3":
        endpoint = spec.endpoint or _first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        region = spec.region or _first("AWS_REGION", "AWS_DEFAULT_REGION")
        return cls(endpoint, region or ("us-east-1" if endpoint else None))

    @property
    def is_anonymous(self) -> bool:
        """Amazon's search for credentials would ask the instance's metadata service in vain."""
        return self.endpoint is not None and not _first(
            "AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"
        )

    def connect(self) -> Any:
        from pyarrow.fs import S3FileSystem

        key, secret, token = map(_first, _AWS_KEYS)
        return S3FileSystem(
            endpoint_override=self.endpoint,
            region=self.region,
            access_key=key,
            secret_key=secret,
            session_token=token,
            anonymous=self.is_anonymous,
            connect_timeout=10,
            request_timeout=60,
        )

    def storage_options(self) -> dict[str, str]:
        return _given(
            aws_endpoint_url=self.endpoint,
            aws_region=self.region,
            aws_allow_http=self._allows_http,
            aws_skip_signature="true" if self.is_anonymous else None,
        )

    def iceberg_properties(self) -> dict[str, str]:
        anonymous = "true" if self.is_anonymous else None
        found = _given(endpoint=self.endpoint, region=self.region, anonymous=anonymous)
        return {f"s3.{name}": value for name, value in found.items()}


class Google(Cloud):
    scheme = "gs"
    to_check = "GOOGLE_APPLICATION_CREDENTIALS"

    def connect(self) -> Any:
        from pyarrow.fs import GcsFileSystem

        server = urlsplit(self.endpoint or "")
        return GcsFileSystem(
            anonymous=self.endpoint is not None and not _first("GOOGLE_APPLICATION_CREDENTIALS"),
            scheme=server.scheme or None,
            endpoint_override=server.netloc or None,
            # By default it tries for a quarter of an hour.
            retry_time_limit=timedelta(seconds=15),
        )

    def storage_options(self) -> dict[str, str]:
        if self.endpoint is not None:
            raise InputError("at gs://, `endpoint` is for files; a table is read from Google alone")
        return {}


class Azure(Cloud):
    scheme = "az"
    to_check = f"{_AZURE_ACCOUNT}, and {' or '.join(_AZURE_KEYS)}"

    def connect(self) -> Any:
        from pyarrow.fs import AzureFileSystem

        account, key, token = self._credentials()
        server = urlsplit(self.endpoint or "")
        return AzureFileSystem(
            account,
            account_key=key,
            sas_token=token and f"?{token}",
            blob_storage_scheme=server.scheme or None,
            blob_storage_authority=server.netloc or None,
            dfs_storage_scheme=server.scheme or None,
            dfs_storage_authority=server.netloc or None,
        )

    def storage_options(self) -> dict[str, str]:
        account, key, token = self._credentials()
        return _given(
            azure_storage_account_name=account,
            azure_storage_account_key=key,
            azure_storage_sas_key=token,
            azure_storage_endpoint=self.endpoint and f"{self.endpoint.rstrip('/')}/{account}",
            azure_allow_http=self._allows_http,
        )

    def iceberg_properties(self) -> dict[str, str]:
        raise InputError("an Iceberg table on Azure is read through `catalog` and `table`")

    def _credentials(self) -> tuple[str, str | None, str | None]:
        account, key, token = map(_first, (_AZURE_ACCOUNT, *_AZURE_KEYS))
        if account is None:
            raise InputError(f"az:// needs the storage account's name in {_AZURE_ACCOUNT}")
        if self.endpoint is not None and not (key or token):
            raise InputError(f"az:// with an `endpoint` needs {' or '.join(_AZURE_KEYS)}")
        return account, key, None if key or not token else token.removeprefix("?")


def cloud_at(scheme: str, spec: SourceSpec) -> Cloud:
    if scheme in ("s3", "s3a"):
        return S3.of(spec)
    if scheme not in ("gs", "az"):
        raise InputError(
            f"{scheme}:// is not a place that `path` can name; use a local path, s3://, gs:// or "
            "az://, or `database` and `query`"
        )
    return Google(spec.endpoint) if scheme == "gs" else Azure(spec.endpoint)


def without_keys(message: str) -> str:
    for key in filter(None, map(_first, (*_AWS_KEYS, *_AZURE_KEYS))):
        message = message.replace(key.removeprefix("?"), "***")
    return message


@lru_cache(maxsize=8)
def _client(cloud: Cloud, *_credentials: str | None) -> Any:
    """New credentials make a new client."""
    return cloud.connect()


def _given(**options: str | None) -> dict[str, str]:
    return {name: value for name, value in options.items() if value is not None}


def _first(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)
