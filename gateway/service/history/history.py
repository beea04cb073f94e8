"""The parts of this package, as the service offers them."""

from ....actors.membership import Membership
from ....store.database import Database
from ..edits import Edits
from ..reads import Reads
from ..stats import Statistics
from .fires import Fires
from .jobs import Jobs
from .runs import Runs
from .surroundings import Surroundings


class History:
    def __init__(
        self,
        db: Database,
        membership: Membership,
        reads: Reads,
        edits: Edits,
        statistics: Statistics,
    ) -> None:
        surroundings = Surroundings(db, membership, statistics)
        self.runs = Runs(db)
        self.jobs = Jobs(db, membership, reads, surroundings)
        self.fires = Fires(db, membership, edits, surroundings)
