from tests.support.docker.engine import file, folder, link

DATABASE = {
    "db": link("var/lib/db"),
    "var": folder(),
    "var/lib": folder(),
    "var/lib/db": folder(0o750, 999),
    "var/lib/db/seed": file("from the image\n", 0o600, 999),
    "var/lib/db/data": folder(0o700, 999),
}
OWNERS = "stat -c '%n %u:%g %a'"
