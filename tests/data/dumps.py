"""A small `uiautomator dump`."""

DUMP = """<?xml version='1.0' encoding='UTF-8'?><hierarchy><node package="com.acme.notes" bounds="[0,0][400,800]">
<node clickable="true" bounds="[20,100][380,180]"><node text="Wi-Fi &amp; more" bounds="[150,120][250,160]"/></node>
<node content-desc="Off screen" bounds="[500,0][600,50]"/></node></hierarchy>"""
