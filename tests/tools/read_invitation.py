"""Reads a mail from standard input as a calendar program would, and prints its event as JSON."""

import email
import json
import sys

import icalendar

mail = email.message_from_binary_file(sys.stdin.buffer)
assert mail.get_content_type() == "multipart/alternative"
[part] = [part for part in mail.walk() if part.get_content_type() == "text/calendar"]
calendar = icalendar.Calendar.from_ical(part.get_payload(decode=True))
assert part.get_param("method") == calendar["METHOD"]
[event] = calendar.walk("VEVENT")
assert "DTSTAMP" in event and not event.errors
attendees = event["ATTENDEE"] if isinstance(event["ATTENDEE"], list) else [event["ATTENDEE"]]
found = {
    "method": calendar["METHOD"],
    "uid": event["UID"],
    "sequence": event["SEQUENCE"],
    "summary": event["SUMMARY"],
    "zones": [zone["TZID"] for zone in calendar.walk("VTIMEZONE")],
    "start": event.decoded("DTSTART").isoformat(),
    "end": event.decoded("DTEND").isoformat(),
    "organizer": event["ORGANIZER"],
    "attendees": {attendee: attendee.params["PARTSTAT"] for attendee in attendees},
}
json.dump(found, sys.stdout)
