from faithful_agent.domain.dialects.compact import COMPACT
from faithful_agent.domain.dialects.mobile_use import MOBILE_USE

DIALECTS = {"compact": COMPACT, "mobile_use": MOBILE_USE}
