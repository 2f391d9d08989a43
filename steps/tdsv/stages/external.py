def import_external(exp):
    pass
