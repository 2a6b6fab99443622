"""Random LoRA adapters for the tiny models."""

import peft
import tiny_models
import torch


def save_adapter(directory, model=None, seed=0, **config):
    """Save a random LoRA for `model`, and return the adapted model."""
    model = model or tiny_models.create_model()
    config = {"r": 2, "lora_alpha": 4, "target_modules": ["q_proj", "down_proj"], "init_lora_weights": False} | config
    torch.manual_seed(seed)
    adapted_model = peft.get_peft_model(model, peft.LoraConfig(**config))
    adapted_model.save_pretrained(directory, save_embedding_layers=False)
    return adapted_model
