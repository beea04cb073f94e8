"""The job service. HTTP, NATS and the dashboard are thin adapters over it."""

from collections.abc import Sequence

from tickwheel.actors.membership import Membership
from tickwheel.config.settings import Network
from tickwheel.gateway.access import Access
from tickwheel.gateway.alerts import Alerts
from tickwheel.gateway.creation import Creation
from tickwheel.gateway.edits import Edits
from tickwheel.gateway.extras import Extras
from tickwheel.gateway.insight import Insight
from tickwheel.gateway.limits import Limits
from tickwheel.gateway.reads import Reads
from tickwheel.gateway.sign_ins import SignIns
from tickwheel.store.database import Database


class Service:
    def __init__(
        self, db: Database, membership: Membership, allowed_networks: Sequence[Network]
    ) -> None:
        access = Access(db, allowed_networks)
        self.authenticate = access.authenticate
        self.clock = membership.clock
        self.sign_ins = SignIns(db, access)
        self.creation = Creation(db, membership, access)
        self.edits = Edits(db, membership, access, self.creation)
        self.extras = Extras(db, membership)
        self.reads = Reads(db, membership)
        self.insight = Insight(db, membership)
        self.limits = Limits(db)
        self.alerts = Alerts(db, access)
