def export_model(exp):
    pass
