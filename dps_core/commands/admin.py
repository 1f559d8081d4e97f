"""An administrator's commands: `dps user`, `backup`, `restore`, `audit` and `compile`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dps_core.commands.console import progress_bar, say
from dps_core.errors import InputError

if TYPE_CHECKING:
    from dps_core.workspace.accounts import Accounts
    from dps_core.workspace.database import Database

app = typer.Typer()
user = typer.Typer(help="Manage the accounts of a hosted dashboard.", no_args_is_help=True)
app.add_typer(user, name="user")


@user.command()
def add(
    name: str,
    admin: Annotated[bool, typer.Option("--admin", help="May read the audit log.")] = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Take over all that was made with no sign-in.")
    ] = False,
) -> None:
    """Make an account. The password is asked for, or read from standard input."""
    from dps_core.workspace.accounts import LOCAL

    accounts = _accounts(create=True)
    account = accounts.add(name, _new_password(), admin=admin)
    if adopt:
        accounts.hand_over(LOCAL, account)
    say(f"Made the account {name}" + (", an administrator." if account.admin else "."))


@user.command()
def password(name: str) -> None:
    """Change an account's password, and end its sessions."""
    accounts = _accounts()
    accounts.set_password(accounts.named(name), _new_password())
    say(f"Changed the password of {name}.")


@user.command("list")
def list_accounts() -> None:
    """List the accounts."""
    for account in _accounts(create=True).all():
        typer.echo(account.name + ("\tadministrator" if account.admin else ""))


@user.command()
def remove(
    name: str,
    give_to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who gets its cohorts and models.")
    ] = None,
    delete_data: Annotated[
        bool, typer.Option("--delete-data", help="Delete its cohorts and models.")
    ] = False,
) -> None:
    """Remove an account, and end its sessions."""
    from dps_core.workspace.workspace import Workspace

    if give_to and delete_data:
        raise InputError("Choose one of --give-to and --delete-data.")
    accounts = _accounts()
    account = accounts.named(name)
    if give_to:
        accounts.hand_over(account, accounts.named(give_to))
    if delete_data:
        Workspace(_database(), account).delete_everything()
    accounts.remove(account)
    say(f"Removed the account {name}.")


@app.command()
def backup(archive: Annotated[Path, typer.Argument(metavar="BACKUP.zip")]) -> None:
    """Copy the whole workspace to one file. The server can keep running."""
    from dps_core.workspace.backup import back_up

    back_up(_database(), archive)
    say(f"Wrote {archive}. It holds patient data: keep it as safe as the server.")


@app.command()
def restore(archive: Annotated[Path, typer.Argument(metavar="BACKUP.zip")]) -> None:
    """Fill an empty workspace folder from a backup."""
    from dps_core.workspace import backup
    from dps_core.workspace.settings import read_settings

    home = read_settings().home
    backup.restore(archive, home)
    say(f"Restored the workspace {home}.")


@app.command()
def audit() -> None:
    """Print the audit log as CSV, newest first."""
    from dps_core.files import csv_bytes
    from dps_core.workspace.audit import entries

    typer.echo(csv_bytes(entries(_database())), nl=False)


@app.command("compile")
def compile_kernels() -> None:
    """Compile the numerical kernels now, and not at the first fit."""
    from dps_core.workspace.kernels import WarmUp

    warm_up = WarmUp()
    with progress_bar() as progress:
        warm_up.finish(progress)
    say("The kernels are compiled.")


def _database(*, create: bool = False) -> "Database":
    from dps_core.workspace.database import INDEX_FILE, Database
    from dps_core.workspace.settings import read_settings

    home = read_settings().home
    if not create and not (home / INDEX_FILE).exists():
        raise InputError(f"There is no workspace in {home}. Set DPS_HOME to the server's.")
    return Database(home)


def _accounts(*, create: bool = False) -> "Accounts":
    from dps_core.workspace.accounts import Accounts

    return Accounts(_database(create=create))


def _new_password() -> str:
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    return sys.stdin.readline().rstrip("\r\n")
