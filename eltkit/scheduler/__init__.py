"""`eltkit watch`: sensors, schedules, and trying again after an outage."""
