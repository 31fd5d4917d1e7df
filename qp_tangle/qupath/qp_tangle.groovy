/**
 * qp-tangle: analyses the selected annotations of the open image, or all its drawn areas if none is
 * selected, or else all its tissue. The result is added to the image, and is yours to save.
 */
def model = 'MODEL'
def options = []  // of `qp-tangle qupath analyze`, such as ['--threshold', '0.3']
def program = ['qp-tangle']

import com.google.gson.Gson
import java.awt.image.BufferedImage
import java.nio.file.Files
import qupath.lib.io.PathIO
import qupath.lib.objects.classes.PathClass
import qupath.lib.objects.hierarchy.events.PathObjectHierarchyListener
import qupath.lib.projects.Projects

def imageData = getCurrentImageData()
if (imageData == null) throw new IllegalStateException('Open an image first.')
def hierarchy = imageData.hierarchy
def selected = hierarchy.selectionModel.selectedObjects.findAll { it.isAnnotation() || it.isTMACore() }
def folder = Files.createTempDirectory('qp-tangle-').toFile()
def copy = new File(folder, 'project')
def wasEdited = false
def listener = { event -> wasEdited = true } as PathObjectHierarchyListener
hierarchy.addListener(listener)
try {
    // qp-tangle reads a copy of the image as it is now, saved or not.
    copy.mkdir()
    def draft = Projects.createProject(copy, BufferedImage)
    def entry = draft.addImage(imageData.server.builder)
    entry.imageName = imageData.server.metadata.name
    draft.syncChanges()
    def objects = hierarchy.getFlattenedObjectList(null)
    def dataFile = Files.createDirectories(entry.entryPath).resolve('data.qpdata')
    dataFile.toFile().withOutputStream { PathIO.writeImageData(it, imageData) }

    def command = program + ['qupath', 'analyze', copy, '--model', model, '--out', new File(folder, 'result'), '--plan-to', copy]
    command += options + selected.collectMany { ['--regions', it.getID()] }
    def builder = new ProcessBuilder(command*.toString()).redirectErrorStream(true)
    builder.environment().put('PYTHONIOENCODING', 'utf-8')
    def process = builder.start()
    try {
        process.inputStream.eachLine('UTF-8') { println it }
        if (process.waitFor() != 0) throw new IllegalStateException('qp-tangle failed. The cause is in the log above.')
    } finally {
        process.destroy()
    }
    if (wasEdited) throw new IllegalStateException('The objects changed meanwhile, and were left as they are. Run this again.')

    def steps = new Gson().fromJson(new File(copy, 'steps.json').getText('UTF-8'), Map)
    steps.classes.each { name, color -> PathClass.fromString(name, color as int) }
    def found = PathIO.readHierarchy(new File(copy, 'new.qpdata')).rootObject
    objects.addAll(found.childObjects)
    found.clearChildObjects()
    steps.remove.each { parent, start, stop -> objects[parent as int].removeChildObjects(objects.subList(start as int, stop as int)) }
    steps.add.each { parent, start, stop -> objects[parent as int].addChildObjects(objects.subList(start as int, stop as int)) }
    steps.measurements.each { place, names, values ->
        def measurements = objects[place as int].measurementList
        measurements.clear()
        names.eachWithIndex { name, index -> measurements.put(name, values[index] as double) }
        measurements.close()
    }
    steps.get('properties').each { name, value -> imageData.setProperty(name, value) }
    hierarchy.fireHierarchyChangedEvent(this)
} finally {
    hierarchy.removeListener(listener)
    copy.deleteDir()
}
