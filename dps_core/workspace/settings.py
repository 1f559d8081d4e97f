"""Settings, read from `DPS_*` environment variables."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from dps_core.errors import InputError
from dps_core.model.threads import usable_cores


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DPS_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("dps", appauthor=False))
    cores: int = Field(default_factory=usable_cores, ge=1)
    path_prefix: str = Field(default="/", pattern=r"^/?([\w-]+/?)*$")
    behind_proxy: bool = False
    session_hours: float = Field(default=12, gt=0, le=24 * 30)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("path_prefix")
    @classmethod
    def _between_slashes(cls, prefix: str) -> str:
        return f"/{prefix.strip('/')}/".replace("//", "/")


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = [f"DPS_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors()]
        raise InputError(f"A setting cannot be used. {' '.join(faults)}") from None
