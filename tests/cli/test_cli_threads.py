"""The thread sanitizer leaves the command out, which is right only while it has one thread."""

from harness import output_of


def test_the_command_starts_no_thread(build):
    listing = output_of("nm", "--dynamic", "--undefined-only", build.command)
    imported = {line.split()[-1].split("@")[0] for line in listing.splitlines()}
    assert "fork" in imported
    assert not imported & {"pthread_create", "thrd_create"}, (
        "put the command back under the sanitizer, in scripts/test and src/report/meson.build"
    )
