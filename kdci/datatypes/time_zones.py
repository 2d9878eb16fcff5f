"""Converts the local times of --where to UTC."""

lazy from datetime import datetime, timedelta
lazy from zoneinfo import ZoneInfo


def convert_to_utc(microseconds: int, time_zone: str) -> int:
    """Convert a local time since 1970. `time_zone` is a name, or an offset such as +09:00."""
    is_offset = time_zone.startswith(("+", "-"))
    zone = datetime.strptime(time_zone, "%z").tzinfo if is_offset else ZoneInfo(time_zone)
    local_time = datetime(1970, 1, 1, tzinfo=zone) + timedelta(microseconds=microseconds)
    return microseconds - (local_time.utcoffset() or timedelta()) // timedelta(microseconds=1)
