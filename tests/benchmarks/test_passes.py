import onnx_ir as ir

from benchmarks import passes


def test_views_and_products_with_weights_are_free_and_masks_are_counted_apart():
    graph = ir.from_onnx_text("""<ir_version: 9, opset_import: ["": 20]>
        layer (int64[n] input_ids, int64[n] dropout_key) => (float[n] y) <float[1] table = {1}, float[1] weight = {1}> {
            x = Gather(table, input_ids)
            product = MatMul(x, weight)
            biased = Gemm(product, weight, weight)
            shape = Shape(biased)
            rows = Reshape(dropout_key, shape)
            mask = Gather(table, rows)
            y = Mul(biased, mask)
        }""").graph
    sizes = {"x": 100, "product": 100, "biased": 100, "rows": 7, "mask": 50, "y": 100}
    assert passes.count(graph, sizes, set()) == passes.Traffic(activations=100 + 200 + 250, masks=7 + 50)


def test_berts_layers_stay_within_their_passes_over_memory():
    # These have BERT-base's proportions.
    sizes = {"hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 512}
    plain, dropout = passes.passes_per_layer("bert", 128, **sizes)
    # The norms take 6, GELU 8, attention 4 and the queries' bias 2.
    assert plain.activations == 20
    assert 30 < dropout.activations <= 40
