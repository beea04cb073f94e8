"""The job service. HTTP, NATS and the dashboard are thin adapters over it."""

from collections.abc import Sequence

from ...actors.membership import Membership
from ...config.settings import Network
from ...store.database import Database
from .access import Access
from .bulk.by_filter import ByFilter
from .bulk.by_label import ByLabel
from .bulk.discards import Discards
from .bulk.erasure import Erasure
from .bulk.searches import Searches
from .bulk.steps import Stepper
from .creation import Creation
from .drafts import Drafts
from .edits import Edits
from .history.history import History
from .letters.actions import LetterActions
from .letters.browsing import Letters
from .manual_fires import ManualFires
from .reads import Reads
from .room import Room
from .rules.alerts import Alerts
from .rules.holds import Holds
from .rules.limits import Limits
from .rules.lists import RuleLists
from .sets import Sets
from .sign_ins import SignIns
from .stats import Statistics
from .waits import Waits


class Service:
    def __init__(
        self, db: Database, membership: Membership, allowed_networks: Sequence[Network]
    ) -> None:
        access = Access(db, allowed_networks)
        self.authenticate = access.authenticate
        self.bodies = Room()
        self.clock = membership.clock
        self.sign_ins = SignIns(db, access)
        self.creation = Creation(db, membership, access)
        self.drafts = Drafts(db, membership, access)
        self.edits = Edits(db, membership, access, self.creation)
        self.sets = Sets(db, membership, access, self.creation, self.edits)
        stepper = Stepper(db)
        self.erasure = Erasure(stepper, membership)
        self.by_label = ByLabel(stepper, membership, self.edits, self.erasure)
        self.by_filter = ByFilter(db, stepper, membership, self.edits)
        self.discards = Discards(stepper)
        self.manual_fires = ManualFires(db, membership, access)
        self.letters = Letters(db)
        self.letter_actions = LetterActions(db, membership, access)
        self.reads = Reads(db, membership)
        self.searches = Searches(db, membership)
        self.waits = Waits(db, membership, self.reads)
        self.statistics = Statistics(db, membership)
        self.history = History(db, membership, self.reads, self.edits, self.statistics)
        self.limits = Limits(db)
        self.holds = Holds(db, membership)
        self.alerts = Alerts(db, access)
        self.rule_lists = RuleLists(db, membership, access)
