"""`armor serve`: one run folder and its lanes, shared over HTTP.

server      starts and stops it all          backlog     accepted queries, until each has a rubric
guard       who may ask, and how much        rewards     scoring, ahead of generation
routes      the endpoints                    metrics     for Prometheus
bodies      what they take and give          connections what one may hold without the token
problems    errors as HTTP replies           options     the service's own settings
"""
