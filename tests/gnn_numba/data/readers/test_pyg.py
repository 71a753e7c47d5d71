from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import arcs, no_other_warnings
from tests.support import require_extra

pytestmark = no_other_warnings


def test_pyg_style_objects():
    items = [
        SimpleNamespace(edge_index=np.array([[0], [k + 1]]), x=np.full((k + 2, 2), k), y=np.array([2.0 * k]))
        for k in range(2)
    ]
    dataset = read(items)
    assert dataset.edge_index.tolist() == [[0, 2], [1, 4]] and dataset.per_graph and dataset.targets()[0].dtype == float
    items[1].y, items[1].train_mask = np.array([0, 1, 1]), np.array([True, False, True])
    assert read(items[1]).split.tolist() == [0, -1, 0] and read(items[1]).graph().node_label_dim == 2


@pytest.mark.slow
def test_real_pyg_objects():
    require_extra("torch_geometric", "peers")
    import torch
    from torch_geometric.data import Batch, Data, HeteroData
    from torch_geometric.transforms import ToSparseTensor

    x, edge_index, masks = torch.eye(3), torch.tensor([[0, 1], [1, 2]]), torch.tensor([[1, 0], [0, 1], [0, 0]]).bool()
    plain = Data(x=x, edge_index=edge_index, y=torch.tensor([0, 1, 0]), train_mask=masks, test_mask=~masks.any(1))
    assert [read(plain, split_index=k).split.tolist() for k in (None, 1)] == [[0, -1, 2], [-1, 0, 2]]
    encoding = read(plain).fit_encoding(indicators=True)
    forms = [Data(x=each, edge_index=edge_index) for each in (x.to_sparse(), x.to_sparse_csr(), x.bfloat16())]
    for data in (*forms, ToSparseTensor(layout=torch.sparse_csr)(plain.clone())):
        assert arcs(read(data)) == "0>1 1>2" and read(data).graph(encoding).node_labels.tolist() == x.tolist()
    assert read(plain).graph(read(forms[0]).fit_encoding()).node_labels.toarray().tolist() == x.tolist()
    assert read(Data(x=x)).graph().num_arcs == 0 and len(read(Batch.from_data_list([plain, plain])).graph_ids) == 2
    with pytest.raises(InputError, match="to_homogeneous"):
        read(HeteroData({"a": {"x": x}}))
    for empty, other in ((Data(x=x[:0]), Data(x=x)), (nx.Graph(), nx.path_graph(2))):
        with pytest.raises(InputError, match="graph 1 of the list has no nodes"):
            read([other, empty])
    with pytest.raises(InputError, match="has 2 split"):
        read(plain, split_index=2)


@pytest.mark.parametrize("splits", [1, 2])
def test_masks_with_a_row_for_each_split_and_as_many_splits_as_graphs(splits):
    train = np.tile([True, False, True, False], (splits, 1))
    data = SimpleNamespace(
        edge_index=np.array([[0], [1]]), batch=np.arange(4) * splits // 4, train_mask=train, test_mask=~train
    )
    assert read(data).split.tolist() == [0, 2, 0, 2]
