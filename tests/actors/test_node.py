from tickwheel.actors.node import TREE, Node
from tickwheel.config.settings import ROLES


async def test_every_actor_has_one_place_in_the_tree_and_a_known_role(idle):
    node = Node(idle.settings())
    with node._socket:
        built = [type(actor).__name__ for actor in node._actors()]
    assert sorted(built) == sorted(kind.__name__ for stage in TREE for kind in stage)
    assert {role for stage in TREE for role in stage.values()} == {None, *ROLES}
