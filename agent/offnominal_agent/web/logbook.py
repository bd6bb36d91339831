"""TODO"""

ROUTES = ()
