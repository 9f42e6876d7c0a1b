"""A stream whose every event gives an alert that shows its time and some of its fields."""

RECORDED = 'clock = "recorded"\nlateness = "0s"\n'


def watching(bench, folder, options, *fields):
    names = [f"f{place}" for place in range(len(fields))]
    declared, aliases = ", ".join(f"{name} string" for name in names), map('{} = "{}"'.format, names, fields)
    (folder / "seen.siddhi").write_text(f"define stream s ({declared}); from s select * insert into Seen;")
    return bench(
        f'[rules.seen]\nfile = "seen.siddhi"\n[streams.s]\nfields = {{ {", ".join(aliases)} }}\n{options}'
    )


def seen(engine, since=11, until=19):
    """Each new event as its fields and a part of its time, which is the clock by default."""
    engine.turn(engine.now / 1e9 + 60)
    alerts, engine.alerts = engine.alerts, []
    shown = ([*alert["data"].values(), alert["time"][since:until]] for alert in alerts)
    return [" ".join(str(part) for part in parts if part) for parts in shown]
