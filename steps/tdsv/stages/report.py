def write_report(exp):
    pass
