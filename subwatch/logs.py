"""subwatch's logger, which is silent until the host sets up logging.

structlog is slow to import, so import this module only where there is something to log.
"""

import logging

import structlog

_standard_logger = logging.getLogger("subwatch")
_standard_logger.addHandler(logging.NullHandler())
log = structlog.wrap_logger(
    _standard_logger,
    processors=[structlog.stdlib.filter_by_level, structlog.stdlib.render_to_log_kwargs],
    wrapper_class=structlog.stdlib.BoundLogger,
)
