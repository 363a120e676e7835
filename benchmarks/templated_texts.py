"""Made-up texts that follow templates: incident records, a web server's log, and claim forms."""

import random

FIRST_NAMES = """Maria John Wei Fatima Olga Pedro Aisha Tom Li Sara Kwame Ingrid Raj Chloe Yusuf
    Emma Noah Priya Ivan Lucy""".split()  # noqa: SIM905
LAST_NAMES = """Lopez Smith Chen Khan Petrova Silva Okafor Brown Wang Cohen Mensah Larsen Patel
    Martin Demir Nguyen Kowalski Zielinski Adeyemi Fischer""".split()  # noqa: SIM905
SERVICES = ["billing", "checkout", "search", "login", "payroll", "inventory", "mail", "backup"]
CAUSES = ["a failed disk", "an expired certificate", "a bad deploy", "memory pressure"]
SITES = ["Leeds", "Austin", "Pune", "Lyon", "Osaka", "Gdansk"]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/120.0",
    "Mozilla/5.0 (X11; Linux x86_64) Firefox/121.0",
    "curl/7.88.1",
]


class Writer(random.Random):
    def name(self):
        return f"{self.choice(FIRST_NAMES)} {self.choice(LAST_NAMES)}"

    def date(self):
        return f"{self.randint(2023, 2025)}-{self.randint(1, 12):02}-{self.randint(1, 28):02}"

    def time(self):
        return f"{self.randint(0, 23):02}:{self.randint(0, 59):02}"

    def incidents(self):
        number, service = f"INC{self.randint(100_000, 999_999)}", self.choice(SERVICES)
        opened = (
            f"{number} opened {self.date()} {self.time()} by {self.name()}: {service} service "
            f"unavailable on host srv-{self.choice(SERVICES)}{self.randint(1, 40):02}, priority "
            f"{self.choice(['high', 'low', 'critical'])}, assigned to {self.name()}"
        )
        resolved = (
            f"{number} resolved {self.date()} {self.time()} after {self.randint(10, 900)} minutes. "
            f"Root cause was {self.choice(CAUSES)}. {self.randint(10, 9000)} customers affected. "
            f"Closed by {self.name()}"
        )
        reported = (
            f"On {self.date()} {self.name()} reported that the {service} system was slow at site "
            f"{self.choice(SITES)}; ticket {self.randint(1000, 99_999)} was escalated to the "
            f"{self.choice(SERVICES)} team"
        )
        return self.choice([opened, resolved, reported])

    def web(self):
        address = [self.choice([10, 172, 192]), *(self.randint(0, 255) for _ in range(3))]
        paths = [
            "/index.html",
            "/login",
            f"/api/v2/users/{self.randint(10, 99_999)}",
            f"/static/app.{self.getrandbits(32):08x}.js",
            f"/shop/{self.choice(SERVICES)}/item/{self.randint(100, 9999)}",
        ]
        return (
            f"{'.'.join(map(str, address))} - - [{self.randint(1, 28):02}/"
            f"{self.choice(['Jan', 'Feb', 'Mar'])}/2024:{self.time()}:{self.randint(0, 59):02} "
            f'+0000] "{self.choice(["GET", "GET", "POST"])} {self.choice(paths)} HTTP/1.1" '
            f"{self.choice([200, 200, 200, 302, 404, 500])} {self.randint(100, 60_000)} "
            f'"{self.choice(AGENTS)}"'
        )

    def forms(self):
        return (
            f"Name: {self.name()}; Date of birth: {self.randint(1, 28):02}/{self.randint(1, 12):02}"
            f"/{self.randint(1940, 1999)}; Phone: {self.randint(200, 999)}-555-"
            f"{self.randint(1000, 9999)}; Policy: {self.choice(['PX', 'QA', 'LM'])}"
            f"{self.randint(10**6, 10**7)}; Employer: {self.choice(LAST_NAMES)} "
            f"{self.choice(['Ltd', 'Inc', 'Group'])}; Claim amount: {self.randint(100, 20_000)}; "
            f"Status: {self.choice(['approved', 'denied', 'pending review'])}; "
            f"Reference: {self.getrandbits(48):012x}"
        )


KINDS = ("incidents", "web", "forms")


def templated(kind, count, seed=0):
    """So many texts of one of the `KINDS`."""
    write = getattr(Writer(seed), kind)
    return [write() for _ in range(count)]
