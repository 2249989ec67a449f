"""fastembed."""

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

from tests.python.stand_in.programs.common import SENTENCES, minilm, save

NAME = "Xenova/all-MiniLM-L6-v2"

TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=NAME), dim=384)
model = TextEmbedding(NAME, cache_dir=".", specific_model_path=str(minilm()), local_files_only=True)
save(embeddings=list(model.embed(SENTENCES, batch_size=2)))
