"""Creates a database with the user `robot` and some customers, prints the port, and serves the admin on loopback."""

import argparse
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterable

from django.conf import settings
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

CONTRIB_APPS = ["admin", "auth", "contenttypes", "sessions", "messages", "staticfiles"]
CONTEXT_PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
# The autocomplete loads 20 at a time, so the last three are found only by a search.
CUSTOMERS = [*(f"Customer {index:02}" for index in range(40)), "Padaria D'Ávila", "Silva", "Silva & Filhos"]


class RequestHandler(WSGIRequestHandler):
    # Headers and body are written separately, and Nagle's algorithm would add 40 ms between them.
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadedWSGIServer):
    request_queue_size = 128


def configure_django(database: str) -> None:
    settings.configure(
        ALLOWED_HOSTS=["127.0.0.1"],
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": database,
                "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA synchronous=OFF"},
            }
        },
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        INSTALLED_APPS=[*(f"django.contrib.{app}" for app in CONTRIB_APPS), "shop"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.locale.LocaleMiddleware",
            "django.middleware.common.CommonMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        # The default hasher takes about a second of CPU for each login.
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        ROOT_URLCONF="shop.urls",
        SECRET_KEY=secrets.token_hex(32),
        STATIC_URL="/static/",
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": CONTEXT_PROCESSORS},
            }
        ],
    )


def create_database(password: str) -> None:
    # Models can be imported only after Django's setup.
    from django.contrib.auth.models import User

    from .models import Customer

    call_command("migrate", run_syncdb=True, verbosity=0)
    User.objects.create_superuser("robot", password=password)
    Customer.objects.bulk_create(Customer(name=name) for name in CUSTOMERS)


def create_application(delay_seconds: float) -> Callable:
    handler = StaticFilesHandler(get_wsgi_application())

    def handle_request(environ: dict, start_response: Callable) -> Iterable[bytes]:
        if environ["PATH_INFO"].startswith(settings.STATIC_URL):
            # As in production. Without the header, caching would depend on the age of the installed files.
            cache_control = ("Cache-Control", "max-age=3600")
            return handler(environ, lambda status, headers: start_response(status, [*headers, cache_control]))
        if environ["PATH_INFO"].startswith("/admin/"):
            time.sleep(delay_seconds)
        return handler(environ, start_response)

    return handle_request


def main() -> None:
    parser = argparse.ArgumentParser("shop", description=__doc__)
    parser.add_argument("database", help="the SQLite file to create")
    parser.add_argument("password", help="the password of the user `robot`")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--delay", type=float, default=0, help="seconds added to each request under /admin/")
    parser.add_argument("--exit-on-eof", action="store_true", help="exit when standard input closes")
    args = parser.parse_args()

    configure_django(args.database)
    application = create_application(args.delay)
    create_database(args.password)
    server = Server(("127.0.0.1", args.port), RequestHandler)
    server.set_app(application)
    print(server.server_port, flush=True)
    if args.exit_on_eof:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sys.stdin.read()
    else:
        server.serve_forever()


main()
